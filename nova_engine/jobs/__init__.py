"""The worker process in which the panel runs slow work, with progress and cancel."""
