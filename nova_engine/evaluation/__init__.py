"""Scoring detections against a truth."""
