"""A model's files on disk or on the hub, and saving them so that nothing is lost."""
