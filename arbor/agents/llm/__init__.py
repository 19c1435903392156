"""A model, and the one loop in which it calls tools."""
