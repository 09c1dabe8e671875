"""FITS frames, their quadrants, display limits, sky and noise."""
