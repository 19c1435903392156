"""A study in a terminal."""
