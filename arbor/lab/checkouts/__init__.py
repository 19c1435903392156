"""Folders that hold a commit's files for commands to run in. What those touched is untrusted."""
