# @package _global_
# A working day, or a night: twelve hours at most.
coordinator: {max_cycles: 20}
budget: {time: 43200, default_cost: 50}
gate: {max_repeats: 8}
