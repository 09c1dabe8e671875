"""A project folder: its images, labels with undo, models, and stored results."""
