"""The agent that drafts a contract from a repository."""
