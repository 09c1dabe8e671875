"""Errors per 100 sources on unseen frames, before and after retraining on simulated clicks or answers."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from common import NOVA, PICTURES, arguments, errors_per_100, positions, print_table, script, seconds
from odd_instruments import INSTRUMENTS, tuned_sep, write_instrument

import nova_engine as nova
from nova_engine.plotting import figure

TWO, OTHER_TWO = ["00", "01"], ["02", "03"]
ANSWERS = {"queue": {25: 2, 50: 5, 100: 2}, "random": {25: 2, 50: 2, 100: 5}}
"""The number of seeds at each number of answers."""


@dataclass(frozen=True)
class Case:
    shared: Path
    folder: Path
    clicked: list[str]
    scored: list[str]

    def detect(self, frames: list[str], model: Path | None, out: Path) -> Path:
        out.mkdir(exist_ok=True)
        for frame in frames:
            nova.Detector(model).catalog(self.folder / f"{frame}.fits", photometry=None).write(
                out / f"{frame}.cat.fits", overwrite=True
            )
        return out

    def errors(self, model: Path | None, scratch: Path) -> float:
        return errors_per_100(
            self.shared, self.folder, self.detect(self.scored, model, scratch / "scored"), self.scored
        )

    def project(self, scratch: Path) -> nova.Project:
        shutil.rmtree(scratch / "project", ignore_errors=True)
        return nova.Project.create(scratch / "project", [self.folder / f"{frame}.fits" for frame in self.clicked])

    def with_clicks(self, scratch: Path, sources_only: int | None = None) -> list[object]:
        """Before, after, and the seconds of the whole command."""
        clicks = script(self.shared, "clicks").clicks(
            self.folder, self.detect(self.clicked, None, scratch / "seen"), self.clicked, 100, 0
        )
        (clicks[clicks["verdict"] == "source"][:sources_only] if sources_only else clicks).write(
            scratch / "clicks.csv", overwrite=True
        )
        nova.import_labels(project := self.project(scratch), scratch / "clicks.csv")
        duration = seconds(NOVA, "retrain", project.folder)
        return [self.errors(None, scratch), self.errors(project.models.current(), scratch), duration]

    def with_answers(self, scratch: Path, way: str, count: int, seed: int) -> float:
        """A simulated annotator calls a place a source if a true one lies within its radius."""
        project = self.project(scratch)
        if way == "queue":
            asked = [
                (row["image"], row["X_IMAGE"], row["Y_IMAGE"]) for row in nova.review_queue(project, count, seed=seed)
            ]
        else:
            seen = self.detect(self.clicked, None, scratch / "seen")
            asked = [
                (frame, *place + 1)
                for frame in self.clicked
                for place in positions(Table.read(seen / f"{frame}.cat.fits"))
            ]
            asked = [asked[row] for row in np.random.default_rng(seed).permutation(len(asked))[:count]]
        truths = {frame: Table.read(self.folder / f"{frame}.truth.csv") for frame in self.clicked}
        for image, x, y in asked:
            truth = truths[image[:2]]
            is_real = (np.hypot(*(positions(truth) + 1 - (x, y)).T) < truth["radius"]).any()
            nova.mark(project, image, x, y, "source" if is_real else "reject")
        return self.errors(nova.retrain(project, seed=seed), scratch)


def halves(shared: Path, field: str, folder: Path) -> Path:
    """A real frame's left half as frame 00, and its right half as 01."""
    source = shared / "fields" / field
    pixels = fits.getdata(source / "00.fits")
    truth = Table.read(source / "00.truth.csv")
    scored = np.load(source / "00.scored.npz")["scored"]
    folder.mkdir()
    for frame, left in zip(TWO, (0, half := pixels.shape[1] // 2), strict=True):
        part = truth[(truth["x"] > left - 0.5) & (truth["x"] < left + half - 0.5)]
        part["x"] -= left
        part.write(folder / f"{frame}.truth.csv")
        fits.writeto(folder / f"{frame}.fits", pixels[:, left : left + half])
        np.savez(folder / f"{frame}.scored.npz", scored=scored[:, left : left + half])
    return folder


def clicks(shared: Path, scratch: Path) -> None:
    fields = shared / "fields"
    rows = [
        [name, 100, *Case(shared, fields / name, TWO, OTHER_TWO).with_clicks(scratch)] for name in ("jump", "defocus")
    ]
    for name in ("survey", "dirty", "nebula"):
        case = Case(shared, fields / name, TWO[:1], TWO[1:])
        rows += [[name, 100, *case.with_clicks(scratch)], [name, "10 sources", *case.with_clicks(scratch, 10)]]
    case = Case(shared, halves(shared, "real-hatp32", scratch / "halves"), TWO[:1], TWO[1:])
    print_table(
        ["field", "clicks", "before", "after", "seconds"], [*rows, ["real-hatp32", 100, *case.with_clicks(scratch)]]
    )


def odd(shared: Path, scratch: Path) -> None:
    rows = []
    for name in INSTRUMENTS:
        write_instrument(name, folder := scratch / name)
        rows.append(
            [
                name,
                tuned_sep(script(shared, "score"), folder, OTHER_TWO),
                *Case(shared, folder, TWO, OTHER_TWO).with_clicks(scratch),
            ]
        )
    print_table(["instrument", "tuned SEP", "before", "after", "seconds"], rows)


def many(shared: Path, scratch: Path) -> None:
    """A project of 200 frames, with a click on each."""
    pixels = fits.getdata(shared / "fields/survey/00.fits")
    truth = Table.read(shared / "fields/survey/00.truth.csv")
    for number in range(200):
        fits.writeto(scratch / f"{number}.fits", pixels + number)
    project = nova.Project.create(scratch / "many", [scratch / f"{number}.fits" for number in range(200)])
    for number, place in zip(range(200), positions(truth[truth["required"] == 1]) + 1, strict=False):
        nova.mark(project, str(number), *place)
    print_table(["images", "seconds"], [[200, seconds(NOVA, "retrain", project.folder)]])


def queue(shared: Path, scratch: Path) -> None:
    case, rows = Case(shared, shared / "fields/jump", TWO, OTHER_TWO), []
    with figure(PICTURES / "clicks.png") as [axes]:
        for way, budgets in ANSWERS.items():
            runs = {
                count: [case.with_answers(scratch, way, count, seed) for seed in range(seeds)]
                for count, seeds in budgets.items()
            }
            [line] = axes.plot([0, *runs], [case.errors(None, scratch), *map(np.mean, runs.values())], label=way)
            for count, errors in runs.items():
                axes.plot([count] * len(errors), errors, ".", color=line.get_color())
                rows.append([way, count, float(np.mean(errors)), ", ".join(f"{value:.1f}" for value in errors)])
        axes.set(xlabel="Simulated answers", ylabel="Errors per 100 sources", ylim=0)
        axes.legend()
    print_table(["asked by", "answers", "mean", "each seed"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (clicks, odd, many, queue)}
    shared, chosen = arguments(__doc__, list(parts))
    with tempfile.TemporaryDirectory() as temporary:
        for name in chosen:
            parts[name](shared, Path(temporary))
