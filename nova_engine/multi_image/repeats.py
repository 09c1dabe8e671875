"""Labels from other frames: what repeats on the sky is a source, and what stays with the detector is a defect."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nova_engine.errors import NovaError, counted, noting_failure
from nova_engine.geometry.ellipses import FWHM_PER_SIGMA, Ellipses, Floats, Integers, Mask
from nova_engine.geometry.moments import matched_snr
from nova_engine.multi_image.pairing import distance_to_nearest, mutual_pairs
from nova_engine.multi_image.registration import register
from nova_engine.multi_image.star_field import LOWEST_SNR, StarField
from nova_engine.multi_image.transform import Transform
from nova_engine.progress import Notify, Progress, silent, warn
from nova_engine.project.analysis import Analysis
from nova_engine.project.images import ProjectImage
from nova_engine.project.labels import AreaKind, ImageLabels, Label, Verdict
from nova_engine.project.project import Project

LEAST_SHARE = 0.5
"""Of the frames that could show it, the share on which a source or a defect must be noticed."""
LEAST_SOURCE_FRAMES, LEAST_DEFECT_FRAMES = 2, 3
"""Two different stars can fall on one pixel by chance, and a wrong rejection is the worse mistake."""
LEAST_MOTION = 0.7
"""In pixels, rms. With less, the sky cannot be told from the detector."""
MOTION_RATIO = 3.0
"""How many times further a thing must move in one frame of reference than in the other."""
DEFECT_RADIUS = 1.0
"""In pixels: how far a defect's measured centre may wander."""


class AutomaticLabels(NamedTuple):
    """What `label_from_other_frames` made: the numbers of images that it compared, of marks and of rejections."""

    images: int
    sources: int
    defects: int

    def __str__(self) -> str:
        labels = f"{counted(self.sources, 'source')} and {counted(self.defects, 'defect')}"
        return f"Compared {self.images} images. Automatic labels: {labels}."


@dataclass(frozen=True)
class _Frame:
    """Everything that the model noticed on one image, below the threshold too."""

    image: ProjectImage
    transform: Transform
    pixels: Floats
    sky: Floats
    """The same places in the reference image's pixels."""
    accepted: Mask
    labels: ImageLabels


def label_from_other_frames(
    project: Project,
    image: str | Path | None = None,
    device: str = "auto",
    *,
    progress: Progress = silent,
    notify: Notify = warn,
) -> AutomaticLabels:
    """Compare a project's images of one sky, mark what repeats on the sky, and reject what stays with the detector.

    The labels are marked as automatic, replace earlier automatic ones on these images, and are undone in one step.
    Your own labels stay. What is seen only once gets no label, since it may be a transient.

    Parameters
    ----------
    project : Project
    image : str or Path, optional
        The images that show the same sky as this one are compared. The default is the project's first.
    device : str
        Where the model runs: "auto", "cpu", "cuda", "cuda:N" or "mps".
    progress, notify : callable, optional
        `notify` is told of each image that is left out.

    Returns
    -------
    AutomaticLabels
        The counts `images`, `sources` and `defects`.
    """
    frames = _look_at_frames(project, image, device, progress, notify)
    if len(frames) < LEAST_SOURCE_FRAMES:
        raise NovaError("The project needs at least two images of one sky, and Nova found no second one.")
    sources, defects = _repeating_on_sky(frames), _staying_with_detector(frames)
    labels: list[Label] = []
    for done, frame in enumerate(frames):
        progress(0.8 + 0.2 * done / len(frames), f"Labelling {frame.image.file_name}")
        labels += _labels_on(frame, Analysis(project, frame.image), sources, defects[frame.image.id])
    if not labels:
        raise NovaError("The stars stay on the same pixels of these images, so a source cannot be told from a defect.")
    earlier = np.concatenate([frame.labels.ids[frame.labels.automatic] for frame in frames])
    project.labels.add(labels, "Label from other frames", replacing=earlier)
    rejections = sum(label.verdict is Verdict.REJECT for label in labels)
    return AutomaticLabels(len(frames), len(labels) - rejections, rejections)


def _look_at_frames(
    project: Project, first: str | Path | None, device: str, progress: Progress, notify: Notify
) -> list[_Frame]:
    images = project.images.all()
    if not images:
        return []
    reference = StarField.of(Analysis(project, images[0] if first is None else project.find_image(first)).exposure)
    frames, problems, seen = [], list[str](), set()
    for done, image in enumerate(images):
        progress(0.8 * done / len(images), f"Comparing {image.file_name}")
        if image.checksum in seen:  # A copy confirms nothing.
            continue
        seen.add(image.checksum)
        with noting_failure(problems, image.file_name):
            analysis = Analysis(project, image, device=device)
            transform = register(reference, StarField.of(analysis.exposure), image.file_name)
            found = analysis.detections()
            pixels, accepted = found.scored.centres, found.scored.score >= found.threshold
            labels = project.labels.on(image.id)
            frames.append(_Frame(image, transform, pixels, transform.inverse(pixels), accepted, labels))
    for problem in problems:
        notify(problem)
    return frames


def _repeating_on_sky(frames: list[_Frame]) -> Floats:
    """Return the sources, in the reference image's pixels. One that the user has rejected on any image is none."""
    radius = max(DEFECT_RADIUS, frames[0].transform.origin.fwhm / 2)
    groups = _group([frame.sky for frame in frames], radius)
    centres, wander = _mean_and_rms(groups, np.vstack([frame.sky for frame in frames]))
    _, motion = _mean_and_rms(groups, np.vstack([frame.pixels for frame in frames]))
    covering = sum(frame.transform.target.holds(frame.transform(centres)).astype(int) for frame in frames)
    real = np.bincount(groups) >= np.maximum(LEAST_SOURCE_FRAMES, LEAST_SHARE * covering)
    # A bright star's spikes repeat on the sky too, but the model never accepts them.
    real &= np.bincount(groups, np.concatenate([frame.accepted for frame in frames])) > 0
    centres = centres[real & (motion > np.maximum(LEAST_MOTION, MOTION_RATIO * wander))]
    rejected = [frame.transform.inverse(_own(frame.labels, Verdict.REJECT)) for frame in frames]
    return centres[distance_to_nearest(centres, np.vstack(rejected)) > radius]


def _staying_with_detector(frames: list[_Frame]) -> dict[int, Floats]:
    """Return, by image id, the places at which the model noticed a defect."""
    detectors, defects = defaultdict(list), dict[int, Floats]()
    for frame in frames:
        detectors[frame.image.shape, frame.image.hdu].append(frame)
    for same in detectors.values():
        groups = _group([frame.pixels for frame in same], DEFECT_RADIUS)
        _, wander = _mean_and_rms(groups, np.vstack([frame.pixels for frame in same]))
        _, motion = _mean_and_rms(groups, np.vstack([frame.sky for frame in same]))
        fixed = np.bincount(groups) >= max(LEAST_DEFECT_FRAMES, LEAST_SHARE * len(same))
        fixed &= motion > np.maximum(LEAST_MOTION, MOTION_RATIO * wander)
        by_frame = np.split(fixed[groups], np.cumsum([len(frame.pixels) for frame in same])[:-1])
        defects |= {frame.image.id: frame.pixels[rows] for frame, rows in zip(same, by_frame, strict=True)}
    return defects


def _labels_on(frame: _Frame, analysis: Analysis, sources: Floats, defects: Floats) -> list[Label]:
    """Mark the sources that show on this image, and reject its defects, except where the two meet."""
    field, labels = frame.transform.target, frame.labels
    sources = frame.transform(sources)
    sources = sources[field.holds(sources)]
    defects = defects[distance_to_nearest(defects, sources) > field.fwhm]
    snr = matched_snr(analysis.exposure.snr_image, Ellipses.circles(sources, field.fwhm / FWHM_PER_SIGMA))
    made = []
    for verdict, points in ((Verdict.SOURCE, sources[snr >= LOWEST_SNR]), (Verdict.REJECT, defects)):
        free = distance_to_nearest(points, labels.points[~labels.automatic]) > field.fwhm / 2
        free &= ~labels.within(AreaKind.IGNORED, points) & ~labels.within(AreaKind.REVIEWED, points)
        made += [Label(frame.image.id, x, y, verdict, automatic=True) for x, y in points[free].tolist()]
    return made


def _own(labels: ImageLabels, verdict: Verdict) -> Floats:
    return labels.points[(labels.verdicts == verdict) & ~labels.automatic]


def _group(lists: list[Floats], radius: float) -> Integers:
    """Give one number to the points of different lists that coincide. The result follows the lists end to end."""
    known, numbers = np.empty((0, 2)), []
    for points in lists:
        number = np.full(len(points), -1)
        rows, partners = mutual_pairs(points, known, radius)
        number[rows] = partners
        new = number < 0
        number[new] = len(known) + np.arange(new.sum())
        known = np.vstack([known, points[new]])
        numbers.append(number)
    return np.concatenate(numbers)


def _mean_and_rms(groups: Integers, points: Floats) -> tuple[Floats, Floats]:
    counts = np.bincount(groups)
    mean = np.column_stack([np.bincount(groups, axis) / counts for axis in points.T])
    return mean, np.sqrt(np.bincount(groups, ((points - mean[groups]) ** 2).sum(axis=1)) / counts)
