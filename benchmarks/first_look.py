"""Errors per 100 sources of the bundled model on each benchmark field, beside the recorded figures of its peers."""

import json
import tempfile
from pathlib import Path

from common import NOVA, errors_per_100, print_table, run, shared_folder


def main(shared: Path, scratch: Path) -> None:
    rows: list[list[object]] = []
    for field, peers in json.loads((shared / "fields/peers.json").read_text()).items():
        frames = sorted((shared / "fields" / field).glob("*.fits"))
        run(NOVA, "detect", *frames, "-o", scratch / field)
        default, swept = errors_per_100(shared, field, scratch / field), ""
        if field.startswith("real"):
            run(NOVA, "detect", *frames, "-o", scratch / field, "--threshold", 0.05)
            swept = f"{errors_per_100(shared, field, scratch / field, '--sweep'):.1f}"
        tuned = min(peers[peer]["errors_per_100"] for peer in ("sep_tuned", "dao_tuned"))
        rows.append([field, peers["sep_default"]["errors_per_100"], tuned, default, swept])
    print_table(["field", "SEP, default", "tuned peer", "Nova, default", "Nova, best cut"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(shared_folder(__doc__), Path(folder))
