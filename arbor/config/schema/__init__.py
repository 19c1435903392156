"""The keys, as pydantic models."""
