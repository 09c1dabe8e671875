"""What a viewer needs to show a frame: quadrants, display limits, the readout and cutouts."""
