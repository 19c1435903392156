# @package _global_
# A long study: two days at most.
coordinator: {max_cycles: 40}
budget: {time: 172800, default_cost: 100}
gate: {max_repeats: 12}
