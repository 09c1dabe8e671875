"""Evidence for Nova Teacher and Sparse Generation: mAP on simulated frames, from random weights, at equal steps."""

import argparse
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from common import print_table
from lamost_like import write_frames

from nova_engine.detection.search import find_sources
from nova_engine.evaluation.evaluate import score_model
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.geometry.matching import points_inside
from nova_engine.geometry.moments import best_matched_snr
from nova_engine.network.decoding import dense_proposals
from nova_engine.network.devices import choose_device
from nova_engine.network.inference import scan
from nova_engine.network.model import Model
from nova_engine.sources import Sources
from nova_engine.sparse_generation.clicks import PROPOSAL_FLOOR, MaskedClicks
from nova_engine.sparse_generation.fitting import fit_parameters
from nova_engine.training.config import TrainingConfig, read_config
from nova_engine.training.dataset import Dataset
from nova_engine.training.train import train_model

SEEDS, CLICK_SCATTER = (0, 1, 2), 0.7
BRIGHT_SHARE, CHOICE_SCATTER = 0.1, 0.5
"""A simulated annotator labels this share of the sources, brightest first, misjudging log(S/N) by this much."""
# SLEM, CVCM and CGPS in each row of the paper's Table 3.
ABLATION = {"M1": "---", "M2": "+--", "M3": "-+-", "M4": "++-", "M5": "-++", "M6": "+++"}
METHODS = {"supervised only": None, "single teacher": ABLATION["M2"], "Nova Teacher": ABLATION["M6"]}


@dataclass(frozen=True, eq=False)
class Experiment:
    train: Dataset
    test: Dataset
    config: TrainingConfig

    def fit(self, dataset: Dataset, parts: str | None, seed: int) -> Model:
        slem, cvcm, cgps = (sign == "+" for sign in parts or "+--")
        teacher = {"enabled": parts is not None, "cvcm": cvcm, "cgps": cgps}
        return train_model(
            dataset,
            self.config.replace(seed=seed, architecture={"slem": slem}, teacher=teacher),
            torch.device(choose_device()),
        )

    def score(self, model: Model) -> float:
        return score_model(model, self.test)[0]["ellipse"]["mAP"]

    def on_bright_labels(self, parts: str | None, seeds: tuple[int, ...]) -> list[str]:
        """Return the mAP and the F1 of models that are trained on the labels that a person would make first."""
        models = (self.fit(self.bright_first(seed), parts, seed) for seed in seeds)
        reports = [score_model(model, self.test)[0]["ellipse"] for model in models]
        return [spread([report[figure] for report in reports]) for figure in ("mAP", "F1")]

    @cache  # noqa: B019
    def bright_first(self, seed: int) -> Dataset:
        """Return the training set with only the labels that a person would make first."""
        rng, kept = np.random.default_rng(seed), []
        for row in range(len(self.train.files)):
            pixels, truth = self.train.read(row)
            snr = best_matched_snr(Exposure.of_pixels(pixels).snr_image, truth).clip(1)
            order = np.argsort(-np.log(snr) + rng.normal(0, CHOICE_SCATTER, len(snr)))
            kept.append(truth[order[: int(BRIGHT_SHARE * len(truth) + rng.random())]])
        return replace(self.train, labels=kept)

    def from_points(self, seed: int) -> dict[str, float]:
        """Score each way to use a simulated click on every source, when only 8% of the frames have ellipses."""
        known = round(0.08 * len(self.train.files))
        rng = np.random.default_rng(seed)
        first = self.fit(Dataset(self.train.files[:known], self.train.labels[:known]), None, seed)
        raw, surest, masked = [], [], []
        for row in range(len(self.train.files)):
            pixels, truth = self.train.read(row)
            image = Exposure.of_pixels(pixels)
            clicks = truth.centres + rng.normal(0, CLICK_SCATTER, truth.centres.shape)
            found = find_sources(first, image)
            proposals = scan(first.network, image.snr_image, dense_proposals, PROPOSAL_FLOOR)
            raw.append(found[found.score >= first.threshold])
            surest.append(highest_confidence(proposals, clicks))
            masked.append(MaskedClicks.of(clicks, proposals))
        parameters = fit_parameters(MaskedClicks.join(masked[:known]), Ellipses.join(self.train.labels[:known]))
        generated = [clicks.ellipses(parameters) for clicks in masked]
        scores = {"the 8% alone": self.score(first)}
        for name, labels in {
            "raw pseudo-labels": raw,
            "highest confidence": surest,
            "Sparse Generation": generated,
        }.items():
            dataset = replace(self.train, labels=self.train.labels[:known] + labels[known:])
            scores[name] = self.score(self.fit(dataset, None, seed))
        return scores


def highest_confidence(proposals: Sources, clicks: np.ndarray) -> Ellipses:
    """Return for each click the surest proposal that holds it."""
    rows, click, _ = points_inside(proposals, clicks)
    order = np.lexsort((-proposals.confidence[rows], click))
    return proposals[np.unique(rows[order][np.diff(click[order], prepend=-1) != 0])]


def spread(values: list[float]) -> str:
    return f"{np.mean(values):.1f}" + (f" ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else "")


def bright(experiment: Experiment) -> None:
    rows = [[name, *experiment.on_bright_labels(parts, SEEDS)] for name, parts in METHODS.items()]
    as_in_paper = replace(experiment, config=experiment.config.replace(teacher={"tau_sky": 1}))
    rows.append(["with the paper's supervised term", *as_in_paper.on_bright_labels(ABLATION["M6"], SEEDS[:1])])
    print_table(["the brightest tenth labelled", "mAP", "F1"], rows)


def ablation(experiment: Experiment) -> None:
    rows = ([name, *parts, *experiment.on_bright_labels(parts, SEEDS[:1])] for name, parts in ABLATION.items())
    print_table(["model", "SLEM", "CVCM", "CGPS", "mAP", "F1"], rows)


def random(experiment: Experiment) -> None:
    def mean_score(removed: int, parts: str | None) -> str:
        models = (experiment.fit(experiment.train.thinned(1, removed, seed), parts, seed) for seed in SEEDS)
        return spread([experiment.score(model) for model in models])

    thinned = ["Split-1, 90%", *(mean_score(90, parts) for parts in METHODS.values())]
    print_table(["labels removed", *METHODS], [["none", mean_score(0, None), "", ""], thinned])


def points(experiment: Experiment) -> None:
    print_table(["labels from", "mAP"], map(list, experiment.from_points(SEEDS[0]).items()))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (bright, ablation, random, points)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="compact", help="compact, paper or a file")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--only", nargs="+", choices=tables, default=tables)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sets = write_frames(Path(folder, "train"), 150, seed=1), write_frames(Path(folder, "test"), 60, seed=2)
        for name in options.only:
            tables[name](Experiment(*sets, read_config(options.config).replace(steps=options.steps)))
