"""The study's side of `compute=ray`: what it sends to workers, and what it takes back."""
