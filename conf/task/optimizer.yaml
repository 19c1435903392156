# @package _global_
defaults:
  - shared/one_thread
  - _self_

task:
  example: optimizer
  description: Design an optimizer that reaches a target loss in fewer steps, on a noisy metric
  needs: the examples extra
  requires: [sklearn]
  goal: >-
    Lower the number of steps in which the optimizer trains a small network to the target loss, from
    starts that it has never seen. It works from the gradients alone.
  metric: {name: steps, direction: minimize}
  prepare: python evaluation/prepare.py
  eval:
    dev: python evaluation/train.py dev
    test: python evaluation/train.py test
    final: python evaluation/train.py final
    examples: fresh
    timeout: 120
  editable: [optimizer.py, params.yaml]
  protected: ["evaluation/**", "seeds/**", "data/**"]
  data: [data/]
  hidden: [seeds/test.txt, seeds/final.txt]
  space:
    momentum:
      momentum: [0.0, 0.5, 0.8, 0.9]
    step size:
      learning_rate: [0.2, 0.3, 0.5, 1.0]
    stability:
      warmup: [0, 10, 30]
      clip: [null, 0.3, 1.0]
