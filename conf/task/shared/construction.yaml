# @package _global_
# A mathematical construction: solve.py writes it, and score.py checks and draws it.
defaults:
  - one_thread
  - _self_

task:
  metric: {exact: true}
  eval:
    produce: python solve.py
    outputs: [answer.json]
    dev: python score.py
    timeout: 380
  data: []
  picture: picture.svg
