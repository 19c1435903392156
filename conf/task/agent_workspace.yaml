# @package _global_
defaults:
  - _self_
  - override /plugin: agent_workspace

task:
  example: agent_workspace
  description: Improve a help-desk agent's skill file, under the verdict loop
  needs: a model, and a sandbox
  goal: Raise the share of support tickets that the help-desk agent sends to the right team.
  metric: {name: routed, direction: maximize}
  eval:
    dev: python evaluation/score.py dev
    test: python evaluation/score.py test
    timeout: 60
  editable: ["skills/**", MEMORY.md]
  protected: ["evaluation/**"]
  hidden: [evaluation/test.tsv]
