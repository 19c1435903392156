# @package _global_
defaults:
  - shared/construction
  - _self_

task:
  example: circles
  description: Pack 26 circles in a square, against the public record
  needs: a model
  goal: >-
    Raise the sum of the radii of 26 disjoint circles in the unit square.
    The result is the construction itself, so solve.py may write one that an earlier search found.
  metric: {name: radii, direction: maximize}
  records: {AlphaEvolve: 2.635863, the record: 2.635983}
