"""What a viewer needs to show a frame: quadrants, stretches, coordinates and cutouts."""
