"""`arbor bench table`: splits and a scorer, from one table."""
