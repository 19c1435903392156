"""Claude Code and Codex as models: the program signs in and thinks, and Arbor runs each tool."""
