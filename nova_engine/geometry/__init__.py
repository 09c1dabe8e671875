"""Ellipses, the pixels that they cover, and pairing by position."""
