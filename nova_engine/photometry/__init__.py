"""Measuring detections on the pixels."""
