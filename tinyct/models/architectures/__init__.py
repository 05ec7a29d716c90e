"""Parts that only one paper needs. Each is imported when a model uses it."""
