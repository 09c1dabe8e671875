"""Whether a retrained model is better than the one in use: on labels that it has not seen, and on injected sources."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from nova_engine.detector.encoding import claim, reach
from nova_engine.detector.model import Model
from nova_engine.detector.search import find_sources
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.geometry.matching import inside_any, pair_up
from nova_engine.geometry.moments import matched_snr
from nova_engine.imaging.scales import Pyramid
from nova_engine.plotting import figure
from nova_engine.training.examples import LabelledImage

INJECTED_SNR = (7.0, 40.0)
MOST_IMAGES, MOST_STAMPS = 4, 60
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
class Comparison:
    held_out: Trial
    injected: Trial

    @property
    def change(self) -> int:
        """1 if the new model is clearly better, -1 if it is clearly worse, else 0."""
        rise = self.held_out.rise + self.injected.rise
        clear = abs(rise) > max(TOLERANCE, SIGMAS * np.sqrt(self.held_out.variance + self.injected.variance))
        return -int(np.sign(rise)) * bool(clear)

    @property
    def words(self) -> str:
        verdict = ("About as good as before.", "Better than before.", "Worse than before, so it is not used.")[
            self.change
        ]
        trials = [
            f"Errors on {name}: {trial.after.sum()} in {len(trial.after)}, against {trial.before.sum()} before."
            for name, trial in self._trials.items()
            if len(trial.after)
        ]
        return " ".join([verdict, *trials]) if trials else "There was nothing to compare it on."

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


def on_injected(previous: Model, new: Model, images: list[LabelledImage], rng: Generator) -> Trial:
    """Copies of the stacked marked sources, added on empty sky. Each must give one detection, and no more."""
    images = [images[row] for row in rng.permutation(len(images))]
    found = [[_detected(model, image.pixels) for model in (previous, new)] for image in images[:MOST_IMAGES]]
    marked = [(image.pixels, image.sources) for image in images]
    stack = _stack(marked) or _stack([(image.pixels, old) for image, (old, _) in zip(images, found, strict=False)])
    errors: list[list[Integers]] = [[np.empty(0, int)], [np.empty(0, int)]]
    if stack is None:
        return Trial(errors[0][0], errors[1][0])
    template, size = stack
    for image, already in zip(images, found, strict=False):
        known = Ellipses.join([already[0], image.sources])
        pixels, places = _inject(image.pixels, template, size, known, rng)
        for model, record in zip((previous, new), errors, strict=True):
            after, spot = _detected(model, pixels), Ellipses.circles(places, max(1.5, size))
            hit = pair_up(spot, after.centres)
            extra = after[(hit < 0) & ~inside_any(reach(known), after.centres)]
            near = np.linalg.norm(extra.centres[:, None] - places, axis=2) < len(template) / 2
            record.append(~np.isin(range(len(places)), hit) + np.minimum(near.sum(0), 3))
    return Trial(*(np.concatenate(record) for record in errors))


def _detected(model: Model, significance: Floats) -> Ellipses:
    found = find_sources(model, Pyramid(significance))
    return found[found.score >= model.threshold]


def _stack(groups: list[tuple[Floats, Ellipses]]) -> tuple[Floats, float] | None:
    """The median stamp of the brightest sources, at S/N 1, and their size. None with fewer than three."""
    entries = [
        (snr, pixels, sources[[row]])
        for pixels, sources in groups
        for row, snr in enumerate(matched_snr(pixels, sources))
    ]
    entries = sorted((entry for entry in entries if entry[0] > 12), key=lambda entry: -entry[0])[:MOST_STAMPS]
    if len(entries) < 3:
        return None
    size = float(np.median([source.size[0] for *_, source in entries]))
    offsets = np.arange(-(radius := int(min(3 * size + 7, 40))), radius + 1)
    stamps = []
    for snr, pixels, source in entries:
        at = np.meshgrid(source.y + offsets, source.x + offsets, indexing="ij")
        stamp = np.nan_to_num(ndimage.map_coordinates(pixels, at, order=1))
        stamps.append((stamp - np.median(stamp)) / snr)
    taper = np.clip((radius - np.hypot(offsets, offsets[:, None])) / 3, 0, 1)
    return np.median(stamps, axis=0) * taper, size


def _inject(pixels: Floats, template: Floats, size: float, known: Ellipses, rng: Generator) -> tuple[Floats, Floats]:
    side, injected = len(template), pixels.copy()
    grid = np.stack(
        np.meshgrid(*(np.arange(side // 2, length - side // 2 - 1, side) for length in pixels.shape[::-1])), -1
    )
    places = grid.reshape(-1, 2)
    places = places[
        ~inside_any(known.grown(3, 2 * size), places) & ~np.isnan(Ellipses.circles(places).values_in(pixels))
    ]
    for x, y in places - side // 2:
        injected[y : y + side, x : x + side] += template * np.exp(rng.uniform(*np.log(INJECTED_SNR)))
    return injected, places.astype(float)
