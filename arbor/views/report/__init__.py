"""A study, or a sweep, as files to forward."""
