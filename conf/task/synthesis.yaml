# @package _global_
task:
  example: synthesis
  description: Generate 3-SAT problems that a solver misses in one try and solves in four
  needs: nothing
  goal: >-
    Raise pass@4 minus pass@1 of the random-walk solver on the generated problems, for requests and
    solver seeds that the generator has never seen.
  metric: {name: score, direction: maximize}
  eval:
    produce: python generate.py {split}
    outputs: [problems.json]
    dev: python evaluation/score.py dev
    test: python evaluation/score.py test
    final: python evaluation/score.py final
    examples: fresh
    timeout: 120
  protected: ["evaluation/**", "requests/**", "seeds/**"]
  data: []
  hidden: [requests/test.json, requests/final.json]
  labels: [seeds/test.txt, seeds/final.txt]
  params_file: params.json
  space:
    difficulty:
      clauses_per_variable: [2.0, 3.0, 3.5, 4.0, 5.0]
      plant_a_solution: [false, true]
    signs:
      share_negated: [0.5, 0.45, 0.4]
