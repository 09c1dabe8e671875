"""The catalogue's measurements, against SExtractor and against the truth."""

import tempfile
from pathlib import Path

import numpy as np
from astropy.table import Table
from common import arguments, positions, print_table, sextractor
from scipy.spatial import KDTree

import nova_engine as nova

COLUMNS = ["X_IMAGE", "Y_IMAGE", "XWIN_IMAGE", "YWIN_IMAGE", "FLUX_APER", "FLUX_AUTO", "FLAGS", "SNR_WIN"]


def nearest(table: Table, others: Table) -> tuple[Table, np.ndarray]:
    distance, rows = KDTree(positions(table)).query(positions(others))
    return table[rows], distance


def against_sextractor(shared: Path, scratch: Path, detector: nova.Detector) -> list[list[object]]:
    image = shared / "files/sep-test/image.fits"
    theirs = sextractor(image, COLUMNS, scratch)
    theirs = theirs[(theirs["FLAGS"] == 0) & (theirs["SNR_WIN"] > 20)]
    ours, _ = nearest(detector.catalog(image), theirs)
    ours, theirs = ours[isolated := ours["FLAGS"] == 0], theirs[isolated]
    differences = {name: (ours[name] - theirs[name], "px") for name in COLUMNS[:4]}
    differences |= {name: (100 * (ours[name] / theirs[name] - 1), "%") for name in COLUMNS[4:6]}
    return [
        [
            f"sep-test, {len(ours)} sources: {name} less SExtractor's",
            f"median {np.median(values):+.3f} {unit}, median size {np.median(abs(values)):.3f}",
        ]
        for name, (values, unit) in differences.items()
    ]


def crowded(shared: Path, scratch: Path, detector: nova.Detector) -> list[list[object]]:
    image = shared / "fields/crowded/00.fits"
    truth = Table.read(shared / "fields/crowded/00.truth.csv")
    truth = truth[(truth["snr"] > 20) & (truth["required"] == 1)]
    ours, distance = nearest(detector.catalog(image, photometry=nova.Photometry(gain=1)), truth)
    theirs, their_distance = nearest(sextractor(image, COLUMNS, scratch), truth)
    both = (distance < truth["radius"]) & (their_distance < truth["radius"])
    rows = []
    for title, flux, chosen in (
        ("FLUX_FIT, all that Nova matches", ours["FLUX_FIT"], distance < truth["radius"]),
        ("FLUX_FIT, those that both match", ours["FLUX_FIT"], both),
        ("SExtractor's FLUX_AUTO, the same", theirs["FLUX_AUTO"], both),
    ):
        error = np.median(abs(2.5 * np.log10(np.maximum(flux / truth["flux"], 1e-3)))[chosen])
        rows.append([f"crowded, {chosen.sum()} stars: {title}", f"median error {error:.4f} mag"])
    return rows


def starnets_rule(shared: Path, _scratch: Path, detector: nova.Detector) -> list[list[object]]:
    """Within 0.5 px on both axes and 0.5 mag, not one to one, less a border of 5 px, down to the truth's limit."""
    truth = Table.read(shared / "fields/real-m2/00.truth.csv")
    found = detector.catalog(shared / "fields/real-m2/00.fits", photometry=nova.Photometry(gain=4.62))
    truth, found = (
        table[(abs(positions(table) - 49.5) < 45).all(axis=1)] for table in (truth[truth["mag"] < 22.13], found)
    )
    found = found[found["FLUX_FIT"] > truth["flux"].min()]
    close = (abs(positions(found)[:, None] - positions(truth)) < 0.5).all(axis=2)
    close &= abs(2.5 * np.log10(np.asarray(found["FLUX_FIT"])[:, None] / np.asarray(truth["flux"]))) < 0.5
    precision, recall = close.any(axis=1).mean(), close.any(axis=0).mean()
    return [
        [
            "real-m2 by StarNet's rule",
            f"F1 {2 * precision * recall / (precision + recall):.3f}: precision {precision:.2f}, recall {recall:.2f}",
        ]
    ]


if __name__ == "__main__":
    shared, _ = arguments(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        parts = (against_sextractor, crowded, starnets_rule)
        print_table(
            ["measure", "result"], [row for part in parts for row in part(shared, Path(folder), nova.Detector())]
        )
