"""Git, and the rules for a repository's files."""
