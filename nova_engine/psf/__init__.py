"""The point-spread function of a frame."""
