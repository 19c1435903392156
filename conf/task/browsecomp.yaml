# @package _global_
task:
  example: browsecomp
  description: Raise a ReAct search agent's accuracy on BrowseComp
  needs: >-
    a model and its key, the web, and thousands of model calls; or
    task.vars.BROWSECOMP_DATA=stand-in for no web
  requires: [bs4, lxml]
  goal: >-
    Raise the share of BrowseComp questions that the search agent answers correctly. Name questions
    by their ids, and never quote one in a file, a hypothesis or a report.
  metric: {name: accuracy, direction: maximize}
  prepare: python bench/prepare.py
  eval:
    produce: python bench/run.py {split}
    outputs: ["out/{split}"]
    dev: python bench/score.py dev
    test: python bench/score.py test
    cost: cost
    timeout: 21600
  editable: ["agent/**", params.yaml]
  protected: ["bench/**"]
  data: [data/]
  hidden: [data/test/questions.json]
  answers: [data/dev/answers.json]
  # The downloaded file holds every answer, and the stand-in's answers follow from its source.
  labels: [data/test/answers.json, data/source/, bench/stand_in.py]
  sources: [$BROWSECOMP_DATA]    # if that is a file of yours
  env:
    - ARBOR_LLM_MODEL
    - ARBOR_LLM_BASE_URL
    - ARBOR_LLM_API_KEY
    - ARBOR_LLM_INPUT_PRICE
    - ARBOR_LLM_OUTPUT_PRICE
    - BRAVE_API_KEY
  vars:
    BROWSECOMP_DATA: https://openaipublic.blob.core.windows.net/simple-evals/browse_comp_test_set.csv
    BROWSECOMP_DEV_SIZE: 50
    BROWSECOMP_TEST_SIZE: 300
    BROWSECOMP_SPLIT_SEED: 0
    BROWSECOMP_SEARCH: auto
    BROWSECOMP_SEARCH_URL: ""
    BROWSECOMP_CORPUS: ""
    BROWSECOMP_MODEL: ""
    BROWSECOMP_JUDGE_MODEL: ""
    BROWSECOMP_MAX_CALLS: 60
    BROWSECOMP_CONCURRENCY: 8
  space:
    reading: {page_chars: [2000, 8000, 20000], results: [5, 10]}
    persistence: {max_steps: [10, 20, 40], last_word: [false, true]}

hooks: {after_executor: bench/quotes.py}    # blanks quoted questions before the node is committed

# The evaluation's own calls count, and they are most of the cost.
budget: {default_cost: 1000}

by_profile:
  smoke:
    task: {vars: {BROWSECOMP_DEV_SIZE: 10, BROWSECOMP_TEST_SIZE: 30}}
    budget: {default_cost: 50}
  lite:
    task: {vars: {BROWSECOMP_DEV_SIZE: 25, BROWSECOMP_TEST_SIZE: 100}}
    budget: {default_cost: 250}
  standard: {budget: {default_cost: 1000}}
  full: {budget: {default_cost: 2000}}
