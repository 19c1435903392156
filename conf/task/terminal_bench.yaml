# @package _global_
task:
  description: Raise your Harbor agent's pass rate on Terminal-Bench 2.0
  needs: >-
    a checkout of your agent, the downloaded tasks, harbor, Docker, a model's key, and sandbox=off
  goal: >-
    Raise the share of terminal tasks that the agent solves, by improving its harness: prompts,
    tools and control flow. Put nothing about any one task into it, and never read arbor-data/test
    or a task's solution.
  prepare: python3 "$ARBOR_EXAMPLES/adapters/terminal_bench.py" prepare
  eval:
    dev: python3 "$ARBOR_EXAMPLES/adapters/terminal_bench.py" dev
    test: python3 "$ARBOR_EXAMPLES/adapters/terminal_bench.py" test
    timeout: 43200
  hidden: [arbor-data/test/]
  env: [ARBOR_LLM_MODEL, ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY, OPENROUTER_API_KEY]
  vars:
    TB_TASKS: ""
    TB_AGENT: agent:Agent
    TB_MODEL: ""
    TB_DEV_SIZE: 36
    TB_CONCURRENCY: 8

coordinator: {parallel: 1}
