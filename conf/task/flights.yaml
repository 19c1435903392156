# @package _global_
defaults:
  - shared/flights
  - _self_

task:
  description: Predict late flights out of New York, on real data with whole days held out
  needs: the examples extra
  goal: >-
    Raise the AUC of the model that predicts which flights arrive late, for days that it has never
    seen. Keep a run to a few seconds on one core.
  metric: {name: score, direction: maximize}
  eval:
    dev: sh eval.sh dev
  protected: [eval.sh, "evaluation/**", "data/**", "private/**"]
