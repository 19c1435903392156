# @package _global_
task:
  example: heilbronn
  description: Spread 11 points in a triangle, against the public record
  needs: a model
  goal: >-
    Raise the area of the smallest triangle that three of 11 points in an equilateral triangle form.
    The result is the construction itself, so solve.py may write one that an earlier search found.
  metric: {name: area, direction: maximize, exact: true}
  eval:
    produce: python solve.py
    outputs: [answer.json]
    dev: python score.py
    timeout: 380
  data: []
  vars: {OMP_NUM_THREADS: "1", OPENBLAS_NUM_THREADS: "1"}
  picture: picture.svg
  records: {AlphaEvolve: 0.0365299, OpenEvolve: 0.035}
