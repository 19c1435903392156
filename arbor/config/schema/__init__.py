"""Defines every config key, as pydantic models."""
