"""Every timing: beside the peers, against size, and of each feature through Python, the commands and the panel."""

import tempfile
from pathlib import Path

from common import arguments
from timing.features import features
from timing.peers import catalogue, ellipses, networks, processes, viewer
from timing.scaling import folder, pixels, sources

if __name__ == "__main__":
    every = (processes, catalogue, ellipses, networks, viewer, pixels, sources, folder, features)
    parts = {part.__name__: part for part in every}
    shared, chosen = arguments(__doc__, list(parts), optional=True)
    for name in chosen:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](shared, Path(scratch))
