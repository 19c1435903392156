"""Processes and jobs, on this machine or on Slurm."""
