"""Lets a coding agent drive a study: the verbs, their MCP server and the skills."""
