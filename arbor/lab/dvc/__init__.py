"""Arbor's DVC stage, the user's own pipeline, and nodes as experiments."""
