# @package _global_
defaults:
  - shared/construction
  - _self_

task:
  example: autocorrelation
  description: Tighten an autocorrelation inequality, against the public record
  needs: a model
  goal: >-
    Lower max |f * f| / (integral of f)^2, for a signed step function f on an interval of length
    1/2. The result is the construction itself, so solve.py may write one that an earlier search
    found.
  metric: {name: ratio, direction: minimize}
  records: {SimpleTES: 1.453675, AlphaEvolve: 1.455643, CORAL: 1.4557}
