# @package _global_
# Does it run? An hour at most.
coordinator: {max_cycles: 4}
budget: {time: 3600, default_cost: 10}
gate: {max_repeats: 3}
