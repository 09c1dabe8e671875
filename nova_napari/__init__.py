"""Nova in napari: the panel, and the layers that show a project. This package never imports torch."""
