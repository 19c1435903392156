"""Builds a benchmark for a repository that has none: from a table, from a command to time, or by a model."""
