# @package _global_
defaults:
  - shared/construction
  - _self_

task:
  example: heilbronn
  description: Spread 11 points in a triangle, against the public record
  needs: a model
  goal: >-
    Raise the area of the smallest triangle that three of 11 points in an equilateral triangle form.
    The result is the construction itself, so solve.py may write one that an earlier search found.
  metric: {name: area, direction: maximize}
  records: {AlphaEvolve: 0.0365299, OpenEvolve: 0.035}
