"""What the user does with a study's result."""
