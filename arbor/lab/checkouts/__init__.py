"""Folders that hold a commit's files for commands to run in. Whatever a command has touched is untrusted."""
