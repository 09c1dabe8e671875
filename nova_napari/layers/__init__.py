"""The canvas. Layers are views of the project, and hold nothing of their own."""
