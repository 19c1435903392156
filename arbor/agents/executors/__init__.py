"""The executors, which implement an idea in a worktree."""
