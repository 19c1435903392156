"""Those who implement an idea in a worktree."""
