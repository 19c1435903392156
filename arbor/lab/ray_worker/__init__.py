"""The worker's side of `compute=ray`: a copy of the project, and a lab that works on it."""
