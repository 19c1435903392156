# @package _global_
description: A Kaggle-style competition, where eval.sh grades submission.csv

task:
  metric: {direction: maximize, lower_is_better_key: is_lower_better, stop_key: gold_medal}
  eval:
    dev: bash {cwd}/eval.sh
  required_outputs: [submission.csv]
  sample_output: data/sample_submission.csv
  protected: ["data/**", "private/**", "evaluation/**"]

prompts:
  coordinator: >
    This is a competition, and only the graded score counts. A known method, done well, is as
    welcome as a new one.
  first_ideation: >
    Read the competition's description and look at the layout of data/ first. Aim at a sound,
    complete pipeline before anything clever.
  ideation: >
    Compare model families and features before you tune one of them. Blend models late, once several
    differ and each is good.
  executor: >
    Leave a submission.csv with the columns and ids of the sample submission. Train on the training
    data alone.
  executor_workflow: >
    Run the pipeline on a small part of the data first, and work out from its time whether the full
    run fits.

profiles:
  mle_bench_lite:
    coordinator: {max_cycles: 20, max_depth: 4}
    executor: {timeout: 14400}
    budget: {time: 86400}
