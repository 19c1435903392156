"""Everything that proposes: the model client, the agent loop, strategists and executors."""
