"""Whether a retrained model is better than the one in use: on labels that it has not seen, and on injected sources."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from nova_engine.detection.search import find_sources
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.geometry.matching import inside_any, pair_up
from nova_engine.network.calibration import SURE
from nova_engine.network.encoding import claim, reach
from nova_engine.network.model import Model
from nova_engine.plotting import figure
from nova_engine.retraining.template import Template
from nova_engine.sources import Sources
from nova_engine.training.examples import LabelledImage

FAINTEST, BRIGHTEST, FEWEST_CASES, MOST_LOST = 7.0, 40.0, 10, 1 / 3
TOLERANCE, SIGMAS = 0.04, 1.5
"""A model is worse when its two error rates together rise by more than this share, and this many standard errors."""


@dataclass(frozen=True)
class Trial:
    """The errors of the previous model, and of the new one, in each of the same cases."""

    before: Integers
    after: Integers

    @property
    def rise(self) -> float:
        return float(np.mean(self.after - self.before)) if len(self.before) else 0.0

    @property
    def variance(self) -> float:
        return float(np.sum((self.after - self.before) ** 2)) / max(len(self.before), 1) ** 2


@dataclass(frozen=True)
class Census:
    """The detections of each model on the same patches, and how many of the previous one's sure ones are lost."""

    before: int = 0
    after: int = 0
    sure: int = 0
    lost: int = 0

    @property
    def is_collapse(self) -> bool:
        return self.lost > max(FEWEST_CASES, MOST_LOST * self.sure)


@dataclass(frozen=True)
class Comparison:
    held_out: Trial
    injected: Trial
    census: Census = Census()
    learned_copies: bool = False
    """Whether the new model was trained on what is injected, which then cannot show that it has lost real sources."""

    @property
    def change(self) -> int:
        """1 if the new model is clearly better, -1 if it is clearly worse, else 0."""
        is_unchecked = self.learned_copies or not len(self.injected.after)
        if is_unchecked and self.census.is_collapse and _clear_rise(self.held_out) >= 0:
            return -1
        together = _clear_rise(self.held_out, self.injected)
        # A trial of one or two cases is so uncertain that it would hide a loss in the other.
        if not together and self.held_out.rise + self.injected.rise > 0:
            return -max(0, _clear_rise(self.held_out), _clear_rise(self.injected))
        return -together

    @property
    def words(self) -> str:
        cases = len(self.held_out.after) + len(self.injected.after)
        unchanged = "About as good as before." if cases >= FEWEST_CASES else "Too few cases to tell if it is better."
        sentences = [(unchanged, "Better than before.", "Worse than before, so it is not used.")[self.change]]
        sentences += [
            f"Errors on {name}: {trial.after.sum()} in {len(trial.after)}, against {trial.before.sum()} before."
            for name, trial in self._trials.items()
            if len(trial.after)
        ]
        before, after = self.census.before, self.census.after
        return " ".join([*sentences, f"Detections on the patches compared: {after:,}, against {before:,} before."])

    def plot(self, path: Path) -> None:
        with figure(path, width=3.2, height=1.9) as [axes]:
            for offset, when in ((-0.2, "before"), (0.2, "after")):
                rates = [100 * getattr(trial, when).sum() / max(len(trial.after), 1) for trial in self._trials.values()]
                axes.bar_label(axes.bar(np.arange(2) + offset, rates, 0.4, label=when), fmt="%.0f", fontsize=8)
            names = [f"{name} ({len(trial.after)})" for name, trial in self._trials.items()]
            axes.set_xticks(range(2), names, fontsize=7.5)
            axes.set(ylabel="Errors per 100", ylim=(0, 1.25 * axes.get_ylim()[1]))
            axes.legend(fontsize=7.5, ncols=2, frameon=False, loc="upper center", borderpad=0)

    @property
    def _trials(self) -> dict[str, Trial]:
        return {"held-out labels": self.held_out, "injected sources": self.injected}


def _clear_rise(*trials: Trial) -> int:
    """The sign of the change in their errors together, or 0 if it may be chance."""
    rise, variance = np.sum([(trial.rise, trial.variance) for trial in trials], axis=0)
    return int(np.sign(rise)) * bool(abs(rise) > max(TOLERANCE, SIGMAS * np.sqrt(variance)))


def on_labels(previous: Model, new: Model, held_out: list[LabelledImage]) -> Trial:
    """A marked source must be detected, and a rejected place must not."""

    def errors(model: Model) -> Integers:
        wrong: list[Mask] = [np.empty(0, bool)]
        for image in held_out:
            found = _detected(model, image.pixels)
            wrong += [
                pair_up(claim(found), image.sources.centres) < 0,
                inside_any(found.grown(np.minimum(0.7, 3 / found.a), 1.3), image.rejections.centres),
            ]
        return np.concatenate(wrong).astype(int)

    return Trial(errors(previous), errors(new))


def on_patches(
    previous: Model, new: Model, images: list[LabelledImage], template: Template | None, rng: Generator
) -> tuple[Trial, Census]:
    """With sources injected, and as they are."""
    before, after = ([_detected(model, image.pixels) for image in images] for model in (previous, new))
    return _on_injected([previous, new], images, before, template, rng), _census(before, after, template)


def _on_injected(
    models: list[Model], images: list[LabelledImage], found: list[Sources], template: Template | None, rng: Generator
) -> Trial:
    """Copies of the marked sources, or failing those of the `found` ones, added on empty sky."""
    template = template or Template.of([(image.pixels, old.centres) for image, old in zip(images, found, strict=True)])
    trials = [np.empty((2, 0), int)]
    for image, old in zip(images, found, strict=True):
        if template is not None:
            trials.append(injection_errors(models, template, image.pixels, Ellipses.join([old, image.sources]), rng))
    return Trial(*np.concatenate(trials, axis=1))


def injection_errors(
    models: list[Model], template: Template, pixels: Floats, known: Ellipses, rng: Generator
) -> Integers:
    """For each model and each copy. A copy must give one detection, and no more."""
    pitch = 2 * max(template.reach, 9)
    places = np.stack(
        np.meshgrid(*(np.arange(pitch / 2, side - pitch / 2, pitch) for side in pixels.shape[::-1])), -1
    ).reshape(-1, 2)
    size = float(template.shape.size[0])
    places = _emptiest(places[~np.isnan(Ellipses.circles(places).values_in(pixels))], known, template.reach)
    injected = template.added_to(pixels, places, np.exp(rng.uniform(np.log(FAINTEST), np.log(BRIGHTEST), len(places))))
    errors = []
    for found in (_detected(model, injected) for model in models):
        hit = pair_up(Ellipses.circles(places, max(1.5, size)), found.centres)
        extra = found[(hit < 0) & ~inside_any(reach(known), found.centres)]
        near = np.linalg.norm(extra.centres[:, None] - places, axis=2) < pitch / 2
        errors.append(~np.isin(range(len(places)), hit) + np.minimum(near.sum(0), 3))
    return np.array(errors)


def _emptiest(places: Floats, known: Ellipses, room: float) -> Floats:
    """Those with no source within `room`. A crowded field has few, so there the room shrinks."""
    for sigmas, margin in ((3, room), (2, room / 2), (2, 2)):
        is_free = ~inside_any(known.grown(sigmas, margin), places)
        if is_free.sum() >= len(places) / 4:
            break
    return places[is_free]


def _census(previous: list[Sources], new: list[Sources], template: Template | None) -> Census:
    """A sure detection is not lost if it is now part of a source beside it, as a ghost or a piece of a ring is."""
    counts = np.zeros(4, int)
    for before, after in zip(previous, new, strict=True):
        sure = before.centres[before.score > SURE]
        kept = inside_any(after.grown(1, template.reach if template else 3), sure)
        counts += len(before), len(after), len(sure), np.sum(~kept)
    return Census(*counts.tolist())


def _detected(model: Model, snr_image: Floats) -> Sources:
    found = find_sources(model, Exposure.of_pixels(snr_image))
    return found[found.score >= model.threshold]
