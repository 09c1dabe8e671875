"""The bundled model before any click: errors beside its peers', pure noise, shapes, and the calibration of SCORE."""

import json
import tempfile
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table, vstack
from common import NOVA, PICTURES, arguments, positions, print_table, run
from other_finders import INSTALLED
from scipy import ndimage
from scipy.spatial import KDTree
from scoring import Truth, errors_per_100

import nova_engine as nova
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.geometry.matching import pair_up
from nova_engine.plotting import figure

GALSIM = ("crowded", "dirty", "nebula", "survey")
STAR_FIELDS = ("crowded", "undersampled")
CUTS = (0.5, *np.linspace(0.05, 0.95, 19), 0.97, 0.98, 0.99, 0.995)
"""Thresholds on SCORE, with the default first."""
SCORE_EDGES = np.array([0.05, 0.15, 0.3, 0.5, 0.7, 0.9, 0.97, 1.0])


def errors(shared: Path, scratch: Path) -> None:
    """Print the errors of Nova and of its peers. Each field's catalogues stay in `scratch`, down to a score of 0.05."""
    recorded = shared / "fields/peers.json"
    rows: list[list[object]] = []
    for folder in sorted(path for path in (shared / "fields").iterdir() if path.is_dir()):
        images = sorted(folder.glob("*.fits"))
        truths = [Truth.beside(image) for image in images]
        run(NOVA, "detect", folder, "-o", scratch / folder.name, "--threshold", 0.05, "--no-photometry")
        found = [Table.read(scratch / folder.name / f"{image.stem}.cat.fits") for image in images]
        ours = [errors_per_100(truths, [positions(each[each["SCORE"] >= cut]) for each in found]) for cut in CUTS]
        peers = _recorded_peers(recorded, folder.name) if recorded.exists() else _run_peers(images, truths)
        best = min(peers, key=lambda name: min(peers[name]))
        rows.append([folder.name, peers["SEP"][0], f"{min(peers[best]):.1f} ({best})", ours[0], min(ours)])
    print_table(["field", "SEP, default", "best tuned peer", "Nova, default", "Nova, best cut"], rows)


def _recorded_peers(path: Path, field: str) -> dict[str, list[float]]:
    """Read the figures of a longer search of the peers' settings, which come with the fields."""
    peers: dict[str, list[float]] = {}
    for run_name, result in json.loads(path.read_text())[field].items():
        name = {"sep": "SEP", "dao": "DAOStarFinder"}.get(program := run_name.partition("_")[0], program)
        peers.setdefault(name, []).append(result["errors_per_100"])
    return peers


def _run_peers(images: list[Path], truths: list[Truth]) -> dict[str, list[float]]:
    """Return the errors of each installed peer for each of its settings. The peers are told the stars' true width."""
    table = Table.read(images[0].with_suffix(".truth.csv"))
    sigma, peers = float(np.sqrt(table["a"] * table["b"]).min()), {}
    for name, finder in INSTALLED.items():
        if name != "crowdsource" or images[0].parent.name in STAR_FIELDS:
            by_frame = [finder(fits.getdata(image).astype("f4"), sigma) for image in images]
            peers[name] = [errors_per_100(truths, found) for found in zip(*by_frame, strict=True)]
    return peers


def paired(shared: Path, scratch: Path, field: str) -> tuple[Table, Table]:
    """The field's detections, with the row of each one's source or -1; and the sources, with how alone each is."""
    catalogs, truths = [], []
    for path in sorted((shared / "fields" / field).glob("*.truth.csv")):
        truth, found = Table.read(path), Table.read(scratch / field / path.name.replace("truth.csv", "cat.fits"))
        source = pair_up(Ellipses.circles(positions(truth), truth["radius"]), positions(found))
        found["source"] = np.where(source < 0, -1, source + sum(map(len, truths)))
        truth["gap"] = KDTree(positions(truth)).query(positions(truth), [2])[0][:, 0]
        catalogs.append(found)
        truths.append(truth)
    return vstack(catalogs, metadata_conflicts="silent"), vstack(truths)


def shapes(pairs: dict[str, tuple[Table, Table]]) -> None:
    rows = []
    for field, (found, truth) in pairs.items():
        true = truth[(found := found[found["source"] >= 0])["source"]]
        chosen = (true["snr"] > 20) & (true["gap"] > 6 * true["a"]) & (true["required"] == 1)
        found, true = found[chosen], true[chosen]
        ratios = [f"{np.median(found[f'{axis.upper()}_IMAGE'] / true[axis]):.3f}" for axis in "ab"]
        rows.append(
            [
                field,
                len(found),
                *ratios,
                *(f"{bias:+.3f}" for bias in np.median(positions(found) - positions(true), axis=0)),
            ]
        )
    print_table(["field", "sources", "a / true", "b / true", "bias in x, px", "bias in y, px"], rows)


def calibration(pairs: dict[str, tuple[Table, Table]]) -> None:
    scores = np.concatenate([found["SCORE"] for found, _ in pairs.values()])
    required = np.concatenate([np.append(truth["required"], -1)[found["source"]] for found, truth in pairs.values()])
    curves = {
        "any true source counts": (scores, (required >= 0).astype(float)),
        "sources under S/N 5 are left out": (scores, np.where(required == 0, np.nan, required > 0)),
    }
    rows = []
    with figure(PICTURES / "calibration.png") as [axes]:
        axes.plot([0, 1], [0, 1], ":", color="grey")
        for name, (score, real) in curves.items():
            bins = [
                (np.digitize(score, SCORE_EDGES, right=True) == place) & ~np.isnan(real)
                for place in range(1, len(SCORE_EDGES))
            ]
            axes.plot([score[rows].mean() for rows in bins], [real[rows].mean() for rows in bins], ".-", label=name)
            rows.append([name, 100 * np.nanmean(real[(score > 0.75) & (score < 0.85)])])
        axes.set(xlabel="SCORE", ylabel="Share that is real")
        axes.legend(fontsize=7)
    print_table(["truth", "real, % of those scored 0.75 to 0.85"], rows)


def pure_noise(detector: nova.Detector) -> None:
    white = np.random.default_rng(0).normal(size=(2000, 2000))
    rows = [
        [sigma, len(detector.catalog(ndimage.gaussian_filter(white, sigma), photometry=None)) / 4]
        for sigma in (0.0, 0.7, 1.2, 2.0)
    ]
    print_table(["noise smoothed by, px", "detections per megapixel"], rows)


if __name__ == "__main__":
    shared, _ = arguments(__doc__, optional=True)
    with tempfile.TemporaryDirectory() as folder:
        errors(shared, Path(folder))
        pairs = {field: paired(shared, Path(folder), field) for field in GALSIM}
    shapes(pairs)
    calibration(pairs)
    pure_noise(nova.Detector())
