"""A model's mAP and recall on a labelled folder."""

import json
from pathlib import Path
from typing import Any, get_args

import numpy as np

from nova_engine.atomic import replacing
from nova_engine.detection.detector import Detector
from nova_engine.detection.search import find_sources
from nova_engine.evaluation.precision import Outcome
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Floats
from nova_engine.geometry.moments import best_matched_snr
from nova_engine.geometry.overlap import Shape
from nova_engine.network.model import Model
from nova_engine.plotting import figure
from nova_engine.progress import Progress, silent
from nova_engine.training.dataset import Dataset

Report = dict[str, Any]


def evaluate(
    data: str | Path,
    model: str | Path | None = None,
    folder: str | Path | None = None,
    scale: float = 1.0,
    device: str = "auto",
    *,
    progress: Progress = silent,
) -> Report:
    """Score a model on a labelled folder, at an intersection over union of 0.5.

    Parameters
    ----------
    data : path
        A folder of images with their label files, or a folder whose `test` is one.
    model : path, optional
        A model file. The default is the bundled model.
    folder : path, optional
        Where to write the figures as JSON, and a plot of them.
    scale : float, optional
        Multiplies the model's axes, for labels that are drawn at another multiple of sigma.
    device : str, optional
        `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
    progress : callable, optional
        Is told the share that is done and what is happening.

    Returns
    -------
    dict
        The numbers of `images` and `sources`, and percentages under `ellipse` and under `box`: `mAP`, `mRecall`, `F1`
        at the model's threshold, and the recall of `extreme`, `moderate` and `trivial` sources.
    """
    dataset = Dataset.open(Path(data), "test")
    report, outcomes = score_model(Detector(model, device=device).model, dataset, scale, progress)
    if folder is not None:
        with replacing(Path(folder, "evaluation.json")) as scratch:
            scratch.write_text(json.dumps(report, indent=2))
        _plot(Path(folder, "evaluation.png"), report, outcomes)
    return report


def score_model(
    model: Model, dataset: Dataset, scale: float = 1.0, progress: Progress = silent
) -> tuple[Report, dict[Shape, Outcome]]:
    """Return the report of `evaluate`, and the outcome for each shape, from which its curves are drawn."""
    per_image: dict[Shape, list[Outcome]] = {shape: [] for shape in get_args(Shape)}
    snr: list[Floats] = []
    for row, file in enumerate(dataset.files):
        progress(row / len(dataset.files), f"Scoring {file.name}")
        pixels, truth = dataset.read(row)
        found = find_sources(model, image := Exposure.of_pixels(pixels)).grown(scale)
        snr.append(best_matched_snr(image.snr_image, truth))
        for shape, outcomes in per_image.items():
            outcomes.append(Outcome.of(found, truth, shape))
    joined = {shape: Outcome.join(outcomes) for shape, outcomes in per_image.items()}
    report: Report = {"images": len(dataset.files), "sources": sum(map(len, snr))}
    for shape, outcome in joined.items():
        bands = outcome.recall_by_band(np.concatenate(snr))
        figures = {
            "mAP": outcome.average_precision,
            "mRecall": outcome.recall,
            "F1": outcome.f1(model.threshold),
        } | bands
        report[shape] = {name: share and round(100 * share, 2) for name, share in figures.items()}
    return report, joined


def _plot(path: Path, report: Report, outcomes: dict[Shape, Outcome]) -> None:
    with figure(path, 2) as (curves, bands):
        for place, (shape, outcome) in enumerate(outcomes.items()):
            curves.plot(*outcome.curve, label=f"{shape}: mAP {report[shape]['mAP']:.1f}")
            recalls = [report[shape][band] or 0 for band in ("extreme", "moderate", "trivial")]
            bands.bar(np.arange(3) + 0.4 * place - 0.2, recalls, 0.4)
        curves.set(xlabel="Recall", ylabel="Precision at IoU 0.5", xlim=(0, 1), ylim=(0, 1.02))
        curves.legend()
        bands.set(xticks=range(3), xticklabels=["up to 5", "5 to 15", "over 15"], xlabel="S/N", ylabel="Recall, %")
