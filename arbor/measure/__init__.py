"""Measures commits and compares them. A study uses this, and so can a command with no study."""
