"""Slow work that the panel runs in a worker process, with progress reports and a way to cancel."""
