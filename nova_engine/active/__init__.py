"""Choosing what the user should look at next."""
