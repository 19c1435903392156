"""The door for a coding agent: the verbs, their server and the skills."""
