"""A study as a page, live or exported."""
