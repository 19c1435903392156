"""Reads config files and the command line, and has Hydra compose them. Start at `compose.py`."""
