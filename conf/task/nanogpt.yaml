# @package _global_
task:
  description: Reach modded-nanogpt's validation loss of 3.28 in fewer steps
  needs: >-
    your checkout of KellerJordan/modded-nanogpt with its FineWeb shards; torchrun; 1, 2, 4 or 8
    NVIDIA GPUs
  goal: >-
    Reach the target validation loss in fewer steps by changing the optimizer, its schedule or the
    initialisation. Keep the data, the batch size, the architecture, the validation and its log line
    as they are, with one forward and backward pass a step.
  metric: {name: steps, direction: minimize, timing: false}
  prepare: python3 "$ARBOR_EXAMPLES/adapters/nanogpt.py" prepare
  eval:
    dev: python3 "$ARBOR_EXAMPLES/adapters/nanogpt.py" run
    timeout: 14400
    exclusive: true
  editable: ["${task.vars.NANOGPT_SCRIPT}"]
  vars:
    NANOGPT_SCRIPT: records/track_3_optimization/train_gpt_simple.py
    NANOGPT_TARGET: "3.28"

coordinator: {parallel: 1}
