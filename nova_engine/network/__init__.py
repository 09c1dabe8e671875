"""The neural network, its model files, and how its output is read."""
