"""What is done to a node in each of its phases."""
