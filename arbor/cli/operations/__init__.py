"""What the commands do in a terminal. Each module is imported only when its command runs."""
