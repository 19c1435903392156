# This project's own pipeline: the example study, and every figure in the docs. See docs/figures/.
stages:
  example:
    cmd: arbor run task=flights profile=smoke strategist=search --yes
    always_changed: true
  benchmark:
    foreach:
      gate: {module: gate_simulation}
      claims: {module: claims}
      small_gains: {module: small_gains}
      study_chains: {module: study_chains}
      carrying: {module: carrying}
      audit: {module: audit}
      landscapes: {module: landscapes}
      ablation: {module: ablation}
      tasks: {module: task_suite}
      tuning: {module: tuning}
      overhead: {module: overhead}
      large_study: {module: large_study}
      ray_slots: {module: ray_slots}
      soak: {module: soak}
      stage_reuse: {module: stage_reuse}
    do:
      cmd: python -m benchmarks.${item.module}
      always_changed: true
      metrics:
        - benchmarks/results/${key}.json: {cache: false}
