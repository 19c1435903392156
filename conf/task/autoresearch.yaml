# @package _global_
task:
  description: Lower validation bits per byte after five minutes of training
  needs: >-
    your checkout of karpathy/autoresearch, after `uv sync` and `uv run prepare.py`; an NVIDIA GPU
  goal: >-
    Lower val_bpb by changing train.py: the model, the optimizer or the training loop. Keep the time
    budget, the evaluation of prepare.py and the closing summary as they are, and add no packages.
  metric: {name: val_bpb, direction: minimize, timing: false}
  prepare: sh "$ARBOR_EXAMPLES/adapters/autoresearch.sh"
  eval:
    # `uv run` would write to the environment, which is read-only here.
    dev: .venv/bin/python train.py
    timeout: 900
    exclusive: true
  editable: [train.py]
  protected: [prepare.py]
  data: [.venv/]
  guards:
    val_bpb: {min: 0.001}             # upstream logs a crash as 0
    training_seconds: {max: 330}
  vars:
    HF_HOME: /tmp/huggingface
    TRITON_CACHE_DIR: /tmp/triton

coordinator: {parallel: 1}
sandbox: {readable: [~/.cache/autoresearch]}    # the data and the tokenizer
