"""Telling stars, galaxies and the user's own classes apart."""
