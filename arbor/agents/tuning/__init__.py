"""What a search for values is made of: ranges, their places in files, and Optuna's draws."""
