# Hydra's own settings for `arbor run -m`.
# Change them on the command line, as in hydra/launcher=joblib.
defaults:
  - _self_
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

job: 0 # the position of a job in the sweep; its folder holds the settings

hydra:
  output_subdir: null
  job:
    name: arbor
    chdir: false
