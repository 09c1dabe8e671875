"""Telling stars from galaxies without labels, and learning the user's own classes from labels."""
