"""Builds a benchmark from a table, from a command to time, or with a model's help."""
