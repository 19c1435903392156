# @package _global_
# Keeps numerical libraries to one thread, since several evaluations run at once.
task:
  vars: {OMP_NUM_THREADS: "1", OPENBLAS_NUM_THREADS: "1"}
