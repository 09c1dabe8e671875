"""Evidence for Nova Teacher and Sparse Generation: mAP on simulated frames, from random weights, at equal steps."""

import argparse
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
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
            dataset, self.config.replace(seed=seed, architecture={"slem": slem}, teacher=teacher), choose_device()
        )

    def score(self, model: Model) -> float:
        return score_model(model, self.test)[0]["ellipse"]["mAP"]

    @cache  # noqa: B019
    def sparse(self, split: int, removed: int, parts: str | None, seed: int, frames: int | None = None) -> float:
        dataset = Dataset(self.train.files[:frames], self.train.labels[:frames])
        return self.score(self.fit(dataset.thinned(split, removed, seed), parts, seed))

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


def bright_labels(experiment: Experiment, seeds: range) -> None:
    rows = []
    for name, parts in METHODS.items():
        models = (experiment.fit(experiment.bright_first(seed), parts, seed) for seed in seeds)
        reports = [score_model(model, experiment.test)[0]["ellipse"] for model in models]
        rows.append([name, *(spread([report[figure] for report in reports]) for figure in ("mAP", "F1"))])
    print_table(["the brightest tenth labelled", "mAP", "F1"], rows)


def random_labels(experiment: Experiment, headline_only: bool) -> None:
    def row(split: int, removed: int, seeds: tuple[int, ...]) -> list[object]:
        cells = [
            spread([experiment.sparse(split, removed, parts, seed) for seed in seeds]) for parts in METHODS.values()
        ]
        return [f"Split-{split}, {removed}%", *cells]

    full = ["none", spread([experiment.sparse(1, 0, None, seed) for seed in SEEDS]), "", ""]
    print_table(["labels removed", *METHODS], [full, row(1, 90, SEEDS)])
    if headline_only:
        return
    runs = [experiment.from_points(seed) for seed in SEEDS]
    print_table(["labels from", "mAP"], [[name, spread([run[name] for run in runs])] for name in runs[0]])
    others = [row(split, removed, SEEDS[:1]) for split, removed in ((1, 70), (1, 50), (2, 90), (2, 70), (2, 50))]
    print_table(["labels removed", *METHODS], others)
    ablation = [[name, *parts, experiment.sparse(1, 50, parts, 0)] for name, parts in ABLATION.items()]
    print_table(["model", "SLEM", "CVCM", "CGPS", "mAP"], ablation)
    few = [["none", experiment.sparse(1, 0, None, 0, 15), "", ""]]
    few.append(["Split-1, 90%", *(experiment.sparse(1, 90, parts, 0, 15) for parts in METHODS.values())])
    print_table(["labels removed from 15 frames", *METHODS], few)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="compact", help="compact, paper or a file")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--headline", action="store_true", help="only the first table")
    parser.add_argument("--bright", type=int, metavar="SEEDS", help="label the brightest sources, and no random ones")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sets = write_frames(Path(folder, "train"), 150, seed=1), write_frames(Path(folder, "test"), 60, seed=2)
        experiment = Experiment(*sets, read_config(options.config).replace(steps=options.steps))
        if options.bright:
            bright_labels(experiment, range(options.bright))
        else:
            random_labels(experiment, options.headline)
