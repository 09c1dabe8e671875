"""`python -m nova_napari`, which is how torchrun starts the `nova` program."""

from nova_napari.cli import main

main(prog_name="nova")
