"""The level and the noise of a frame's sky."""
