"""Workflows run in a child process, with progress and cancel."""
