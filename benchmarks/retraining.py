"""Errors per 100 sources on unseen frames, before and after retraining on 100 simulated clicks."""

import sys
import tempfile
from pathlib import Path

from common import NOVA, errors_per_100, print_table, run, seconds, shared_folder

# The frames that are clicked on, and the frames that are scored.
CASES = {
    "jump": ("00,01", "02,03"),
    "defocus": ("00,01", "02,03"),
    "survey": ("00", "01"),
    "dirty": ("00", "01"),
    "nebula": ("00", "01"),
}


def measure(shared: Path, field: str, scratch: Path) -> list[object]:
    clicked, scored = CASES[field]
    folder, project, clicks = shared / "fields" / field, scratch / "project", scratch / "clicks.csv"
    seen, unseen = ([folder / f"{name}.fits" for name in names.split(",")] for names in (clicked, scored))
    run(NOVA, "detect", *seen, *unseen, "-o", scratch / "before")
    run(sys.executable, shared / "clicks.py", folder, scratch / "before", clicks, "--frames", clicked)
    run(NOVA, "init", project, *seen)
    run(NOVA, "import-labels", project, clicks)
    duration = seconds(NOVA, "retrain", project)
    run(NOVA, "detect", *unseen, "-o", scratch / "after", "--project", project)
    errors = [errors_per_100(shared, field, scratch / when, "--frames", scored) for when in ("before", "after")]
    return [field, *errors, duration]


if __name__ == "__main__":
    shared = shared_folder(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        rows = [measure(shared, field, Path(temporary, field)) for field in CASES]
    print_table(["field", "before", "after", "seconds"], rows)
