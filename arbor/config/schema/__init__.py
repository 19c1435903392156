"""Defines every config key, as pydantic models.

The docstrings of the sections and their fields are written for users: `make docs` turns them into
docs/reference/keys.md. They are Markdown, and their links start from that page.
"""
