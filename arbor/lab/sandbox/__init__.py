"""What a command may read, write and know."""
