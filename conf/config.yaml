# The order in which Hydra composes a study's settings. Each slot beats those above it.
# Arbor fills the slots that are in use, and the schema has a default for every key.
defaults:
  - stored_study: null # a finished study's settings, in place of the files
  - user_file: null # ~/.arbor/config.yaml

  # What the user's file or the project file chooses, as in `profile: lite`.
  - plugin_from_file: null
  - plugin_profile_from_file: null
  - profile_from_file: null

  - project_file: null # arbor.yaml, or --config FILE
  - contract: null # what intake added to the project file

  # What the command line or its task chooses, as in `task=flights profile=lite`.
  - task: null
  - plugin: null
  - plugin_profile: null
  - task_by_plugin_profile: null # the task's `by_profile` entry for it
  - profile: null
  - task_by_profile: null

  # What the command line chooses, as in `gate=margin`.
  # Where a file chooses one of these, the option stands just below that file.
  - coordinator: null
  - strategist: null
  - executor: null
  - gate: null
  - llm: null
  - compute: null
  - sandbox: null

  - command_line: null # key=value, and --goal
