"""Errors per 100 sources on unseen frames, before and after a Retrain on simulated clicks.

A case is FIELD:CLICKS, or FIELD:CLICKS:VARIANT. FIELD is one of the benchmark folder's fields, a simulated odd
instrument, or `galsim-` and a kind of rendered field, or several joined by +. CLICKS is a number for each field,
`rejections` for all of those alone, or a number followed by `w` if a tenth of the verdicts are wrong. With no case, the
whole grid is run. `--ablation` runs each variant on the fields that Retrain was not designed on.
"""

import argparse
import tempfile
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
from astropy.table import Table
from common import NOVA, print_table, script, seconds
from galsim_fields import render_field
from odd_instruments import HELD_OUT, INSTRUMENTS, SIMULATED, write_instrument

import nova_engine as nova
from nova_engine.detection.search import find_sources
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.io.files import as_frames
from nova_engine.network.model import Model
from nova_engine.progress import silent
from nova_engine.retraining import examples
from nova_engine.retraining.detections import CachedModel
from nova_engine.retraining.patches import Patch, gather_patches
from nova_engine.retraining.plan import TrainingPlan
from nova_engine.retraining.report import label_report
from nova_engine.retraining.selection import select_model
from nova_engine.training.config import RETRAIN
from nova_engine.training.examples import Examples, Target

FIELDS = [
    "survey",
    "dirty",
    "nebula",
    "space",
    "guider",
    "photons",
    "jump",
    "defocus",
    "real-decam",
    "real-m67",
    "real-ogle",
]
GRID = [f"{field}:{clicks}" for field in FIELDS for clicks in ("5", "25", "100", "rejections", "100w")]
GRID += [*(f"{name}:100" for name in INSTRUMENTS), "jump+defocus:60"]
VARIANTS = {
    "": {},
    "labels-only": {"teacher": {"enabled": False}},
    "all-sky": {"teacher": {"enabled": False}, "loss": {"unlabelled_is_sky": True}},
    "no-cgps": {"teacher": {"cgps": False}},
    "no-cvcm": {"teacher": {"cvcm": False}},
    "no-anchor": {"teacher": {"anchor": False}},
    "no-injection": {},
    "no-deferral": {},
    "teach-back": {},
}
"""Each one's changes to the training's settings. Those with none change the training's examples or its result."""
ABLATION_FIELDS = [*HELD_OUT, "galsim-survey", "galsim-nebula", "galsim-dirty"]
WITHOUT_INJECTION = ("no-injection", "labels-only", "all-sky")
WRONG_SHARE = 0.1


def labels_alone(patch: Patch, _base: CachedModel) -> tuple[Ellipses, Ellipses, np.ndarray]:
    """Leave none of the base model's detections out, so that the teacher teaches them back."""
    return patch.labels[patch.is_source], patch.labels[~patch.is_source], patch.coverage.copy()


@dataclass(frozen=True, eq=False)
class Benchmark:
    shared: Path
    scratch: Path
    detector: nova.Detector

    @cache  # noqa: B019
    def frames(self, field: str) -> tuple[list[Path], list[Path]]:
        """Return the one or two frames of a field that are clicked on, and up to four others, which are scored."""
        folder = self.shared / "fields" / field
        if field in SIMULATED:
            write_instrument(field, folder := self.scratch / field)
        elif field.startswith("galsim-"):
            render_field(field.removeprefix("galsim-"), folder := self.scratch / field, frames=4)
        frames = sorted(folder.resolve().glob("*.fits"))
        clicked = min(2, len(frames) // 2)
        return frames[:clicked], frames[clicked : clicked + 4]

    @cache  # noqa: B019
    def exposure(self, frame: Path) -> Exposure:
        return Exposure(next(as_frames(frame)))

    def listed(self, model: Model, frame: Path) -> np.ndarray:
        found = find_sources(model, self.exposure(frame))
        return found.centres[found.score >= model.threshold]

    @cache  # noqa: B019
    def listed_before(self, frame: Path) -> np.ndarray:
        return self.listed(self.detector.model, frame)

    def errors(self, model: Model | None, fields: list[str]) -> str:
        """Return the errors per 100 on each field, of a retrained model or with None of the base."""
        score, rates = script(self.shared, "score"), []
        for field in fields:
            totals = np.zeros(3)
            for frame in self.frames(field)[1]:
                found = self.listed_before(frame) if model is None else self.listed(model, frame)
                totals += score.count(found, score.read_truth(frame.with_suffix(".truth.csv")))
            rates.append(f"{100 * totals[1:].sum() / totals[0]:.1f}")
        return ", ".join(rates)

    def project(self, fields: list[str], clicks: str, seed: int) -> nova.Project:
        """Make a project of the clicked frames, with the labels of the benchmark folder's simulated annotator."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        project = nova.Project.create(folder / "project", [frame for name in fields for frame in self.frames(name)[0]])
        for frames in (self.frames(field)[0] for field in fields):
            for frame in frames:
                catalog = Table(
                    self.listed_before(frame).clip(0, np.array(self.exposure(frame).pixels.shape[::-1]) - 1) + 1,
                    names=("X_IMAGE", "Y_IMAGE"),
                )
                catalog.write(folder / f"{frame.stem}.cat.fits", overwrite=True)
            budget = 10_000 if clicks == "rejections" else int(clicks.removesuffix("w"))
            table = script(self.shared, "clicks").clicks(
                frames[0].parent, folder, [f.stem for f in frames], budget, seed
            )
            is_wrong = np.random.default_rng(seed).random(len(table)) < WRONG_SHARE * clicks.endswith("w")
            table["verdict"] = np.where((table["verdict"] == "source") != is_wrong, "source", "reject")
            table["image"] = [str(frames[0].parent / name) for name in table["image"]]
            if len(table := table[table["verdict"] == "reject"] if clicks == "rejections" else table):
                table.write(folder / "clicks.csv", overwrite=True)
                nova.import_labels(project, folder / "clicks.csv")
        return project

    def run(self, case: str, seed: int) -> list[object]:
        """Take the steps of `nova.retrain`, so that parts can be switched off and the model scored before its test."""
        names, clicks, variant = [*case.split(":"), ""][:3]
        project = self.project(fields := names.split("+"), clicks, seed)
        before = self.errors(None, fields)
        if not project.labels.counts():
            return [case, seed, before, "no clicks", before, "", ""]
        base, rng = CachedModel(self.detector.model, None), np.random.default_rng(seed)
        with mock.patch.object(examples, "_supervision", labels_alone) if variant == "teach-back" else nullcontext():
            plan = TrainingPlan.of(base, gather_patches(project, self.detector, rng, silent), rng)
        if variant in WITHOUT_INJECTION:
            images = zip(plan.examples.images, plan.examples.counts[Target.INJECTED_STAR], strict=True)
            plan = replace(plan, examples=Examples.of([image for image, injected in images if not injected]))
        trained, _ = plan.train(RETRAIN.replace(seed=seed, **VARIANTS[variant]))
        if variant == "no-deferral":
            trained = replace(trained, calibration=base.model.calibration)
        chosen, untested = select_model(plan, trained, base), self.errors(trained, fields)
        if chosen.refusal:
            return [case, seed, before, untested, before, "refused", ""]
        after = untested if chosen.strength == 1 else self.errors(chosen.model.model, fields)
        labels = label_report(plan, base, base, chosen.model)
        return [
            case,
            seed,
            before,
            untested,
            after,
            str(chosen.strength),
            f"{labels.corrected} of {labels.corrections}",
        ]

    def time(self, case: str) -> list[object]:
        """Time the whole command."""
        names, clicks = case.split(":")
        return [case, seconds(NOVA, "retrain", self.project(names.split("+"), clicks, 0).folder)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shared", type=Path, help="the folder that holds fields/, score.py and clicks.py")
    parser.add_argument("cases", nargs="*", default=GRID, help=f"The variants are {', '.join(filter(None, VARIANTS))}.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--time", action="store_true", help="time `nova retrain` in place of scoring it")
    parser.add_argument("--ablation", action="store_true", help="run every variant on the held-out fields")
    options = parser.parse_args()
    if options.ablation:
        options.cases = [f"{field}:50:{variant}" for field in ABLATION_FIELDS for variant in VARIANTS]
    with tempfile.TemporaryDirectory() as temporary:
        benchmark = Benchmark(options.shared, Path(temporary), nova.Detector())
        if options.time:
            print_table(["case", "seconds"], [benchmark.time(case) for case in options.cases])
        else:
            rows = (benchmark.run(case, seed) for seed in options.seeds for case in options.cases)
            print_table(["case", "seed", "before", "trained", "in use", "strength", "corrections right"], rows)
