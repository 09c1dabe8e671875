"""Finding the sources of a frame, with the network or with SEP."""
