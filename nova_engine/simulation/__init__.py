"""Simulated frames with a truth table. Brightness is in units of the sky noise."""
