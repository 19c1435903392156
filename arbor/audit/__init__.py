"""`arbor check --audit`: tries to get a false gain out of an evaluation."""
