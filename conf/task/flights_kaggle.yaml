# @package _global_
# The flights example as a competition.
# The plugin adds the dev command, the submission's rules and protected paths.
defaults:
  - shared/flights
  - _self_
  - override /plugin: mle_kaggle

task:
  description: The flights task as a Kaggle-style competition, graded on submission.csv
  needs: the examples extra
  goal: >-
    Win the competition that README.md describes: raise the AUC of submission.csv, for days that the
    model has never seen. Keep a run to a few seconds on one core.
  protected: [eval.sh]
