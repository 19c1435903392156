# @package _global_
task:
  example: autocorrelation
  description: Tighten an autocorrelation inequality, against the public record
  needs: a model
  goal: >-
    Lower max |f * f| / (integral of f)^2, for a signed step function f on an interval of length 1/2.
    The result is the construction itself, so solve.py may write one that an earlier search found.
  metric: {name: ratio, direction: minimize, exact: true}
  eval:
    produce: python solve.py
    outputs: [answer.json]
    dev: python score.py
    timeout: 380
  data: []
  vars: {OMP_NUM_THREADS: "1", OPENBLAS_NUM_THREADS: "1"}
  picture: picture.svg
  records: {SimpleTES: 1.453675, AlphaEvolve: 1.455643, CORAL: 1.4557}
