"""What the benchmarks share: running commands, and scoring with the benchmark folder's own script."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

NOVA = Path(sys.executable).with_name("nova")


def shared_folder(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("shared", type=Path, help="the folder that holds fields/, score.py and clicks.py")
    return Path(parser.parse_args().shared)


def run(*command: object) -> str:
    return subprocess.run([str(part) for part in command], check=True, stdout=subprocess.PIPE, text=True).stdout


def seconds(*command: object) -> float:
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def errors_per_100(shared: Path, field: str, catalogs: Path, *options: str) -> float:
    report = run(sys.executable, shared / "score.py", shared / "fields" / field, catalogs, *options)
    return float(json.loads(report)["errors_per_100"])


def print_table(header: list[str], rows: list[list[object]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells), "|")
    print(flush=True)
