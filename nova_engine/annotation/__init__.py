"""Editing a project's labels."""
