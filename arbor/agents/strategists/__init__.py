"""Those who propose ideas, and say what a result taught."""
