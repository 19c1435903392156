# @package _global_
# A first result: four hours at most.
coordinator: {max_cycles: 10}
budget: {time: 14400, default_cost: 25}
gate: {max_repeats: 5}
