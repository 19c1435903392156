"""Reads files and the command line into layers, which Hydra composes."""
