"""The bundled model before any click: errors beside its peers', pure noise, shapes, and the calibration of SCORE."""

import json
import tempfile
from pathlib import Path

import numpy as np
from astropy.table import Table, vstack
from common import NOVA, PICTURES, arguments, errors_per_100, positions, print_table, run
from scipy import ndimage
from scipy.spatial import KDTree

import nova_engine as nova
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.geometry.matching import pair_up
from nova_engine.plotting import figure
from nova_engine.pretraining.calibrate import judged_detections

GALSIM = ("crowded", "dirty", "nebula", "survey", "guider", "space")
SCORE_EDGES = np.array([0.05, 0.15, 0.3, 0.5, 0.7, 0.9, 0.97, 1.0])


def errors(shared: Path, scratch: Path) -> None:
    """It leaves each field's catalogues, down to a score of 0.05, in `scratch`."""
    rows: list[list[object]] = []
    for field, peers in json.loads((shared / "fields/peers.json").read_text()).items():
        folder, out = shared / "fields" / field, scratch / field
        run(NOVA, "detect", folder, "-o", out)
        default = errors_per_100(shared, folder, out)
        run(NOVA, "detect", folder, "-o", out, "--threshold", 0.05, "--no-photometry")
        swept = errors_per_100(shared, folder, out, sweep=True) if field.startswith("real") else ""
        tuned = min(peers[peer]["errors_per_100"] for peer in ("sep_tuned", "dao_tuned"))
        rows.append([field, peers["sep_default"]["errors_per_100"], tuned, default, swept])
    print_table(["field", "SEP, default", "tuned peer", "Nova, default", "Nova, best cut"], rows)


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


def calibration(pairs: dict[str, tuple[Table, Table]], detector: nova.Detector) -> None:
    scores = np.concatenate([found["SCORE"] for found, _ in pairs.values()])
    required = np.concatenate([np.append(truth["required"], -1)[found["source"]] for found, truth in pairs.values()])
    own = np.concatenate(
        [(found.score, verdict) for found, verdict, _ in judged_detections(detector.model, 100, seed=1)], axis=1
    )
    curves = {
        "GalSim, any source is real": (scores, (required >= 0).astype(float)),
        "GalSim, under S/N 5 left out": (scores, np.where(required == 0, np.nan, required > 0)),
        "Nova's simulator, under S/N 4.5 left out": own,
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
    shared, _ = arguments(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        errors(shared, Path(folder))
        pairs = {field: paired(shared, Path(folder), field) for field in GALSIM}
    shapes(pairs)
    calibration(pairs, detector := nova.Detector())
    pure_noise(detector)
