# @package _global_
task:
  description: Improve a solution to a tabular or text competition of MLE-bench
  needs: >-
    a checkout with your solution.py, the mlebench command, and a competition that it has prepared
  goal: >-
    Improve the score in the competition that arbor-data/description.md describes. `solution.py
    FOLDER` learns from arbor-data/train.csv, predicts FOLDER/test.csv, and writes submission.csv in
    the form of FOLDER/sample_submission.csv. Try it with arbor-data/dev as FOLDER.
  metric: {name: score, lower_is_better_key: is_lower_better}
  prepare: python3 "$ARBOR_EXAMPLES/adapters/mle_bench.py" prepare
  eval:
    produce: rm -f submission.csv && python3 solution.py arbor-data/{split}
    outputs: [submission.csv]
    dev: python3 "$ARBOR_EXAMPLES/adapters/mle_bench.py" dev
    test: python3 "$ARBOR_EXAMPLES/adapters/mle_bench.py" test
    final: python3 "$ARBOR_EXAMPLES/adapters/mle_bench.py" final
    timeout: 14400
  hidden: [arbor-data/test/, arbor-data/final/]
  answers: [arbor-data/answers/dev/]
  labels: [arbor-data/answers/test/, arbor-data/answers/final/]
  # A prepared competition holds the labels of every split.
  sources: [$MLE_DATA_DIR, ~/.cache/mle-bench/data]
  vars:
    MLE_COMPETITION: ""
    MLE_DATA_DIR: ~/.cache/mle-bench/data
