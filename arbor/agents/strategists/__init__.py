"""The strategists, which propose ideas and say what a result taught."""
