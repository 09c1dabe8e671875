"""Merging the pieces of one source, and splitting a pair that was taken for one. Each is one undo step.

Both are stored as ordinary labels: marks with ellipses for what is there, and rejections for the detections that
they replace. Exports, Retrain and label files therefore need nothing special, and the labels outlive the model.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import least_squares

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Ellipses, Floats
from nova_engine.geometry.footprints import footprints
from nova_engine.geometry.matching import pair_up, points_inside
from nova_engine.geometry.moments import SMALLEST_SIGMA
from nova_engine.network.encoding import cores
from nova_engine.project.analysis import Analysis
from nova_engine.project.curation import curate, labels_of
from nova_engine.project.images import ProjectImage
from nova_engine.project.label_store import SAME_PLACE
from nova_engine.project.labels import Label, Square, Verdict
from nova_engine.project.project import ImageReference, Project

_FITTED_SIGMAS = 3.5
"""The pixels out to here hold nearly all of a Gaussian, and some sky."""
_MOST_PIXELS = 3000
"""A larger source is fitted on a sample of its pixels, so that the gesture stays instant."""
_WIDEST_MERGE = 300.0
"""In pixels. Sources further apart than this have been selected by mistake."""
_MOST_STEPS = 25
"""The fit stops after this many steps, so that the gesture stays instant."""
_ROUND, _BETTER_FIT = 1.1, 0.7
"""A source with a lower axis ratio is split only if two Gaussians leave less than this share of one's variance."""


def merge_sources(project: Project, image: ImageReference, positions: ArrayLike, device: str = "auto") -> None:
    """Replace two or more of an image's sources by one.

    Parameters
    ----------
    project : Project
        The project.
    image : str or Path
        The image's name or path.
    positions : array of shape (sources, 2)
        Their 1-based (x, y) positions, as in a catalogue.
    device : str
        Where the model runs, if the image has not been searched yet.
    """
    analysis = Analysis(project, project.find_image(image), device=device)
    merge(project, analysis.image, _listed_at(analysis, positions), analysis.frame.good_pixels)


def split_source(project: Project, image: ImageReference, x_image: float, y_image: float, device: str = "auto") -> None:
    """Replace one of an image's sources by the two that fit its light best.

    Parameters
    ----------
    project : Project
        The project.
    image : str or Path
        The image's name or path.
    x_image, y_image : float
        The source's 1-based position, as in a catalogue.
    device : str
        Where the model runs, if the image has not been searched yet.
    """
    analysis = Analysis(project, project.find_image(image), device=device)
    split(project, analysis.image, _listed_at(analysis, [(x_image, y_image)]), analysis.frame.good_pixels)


def merge(project: Project, image: ProjectImage, parts: Ellipses, pixels: Floats) -> Ellipses:
    """Mark one source in place of `parts`, and return its ellipse."""
    if len(parts) < 2:
        raise NovaError("Select two or more sources to merge.")
    if np.ptp(parts.centres, axis=0).max() > _WIDEST_MERGE:
        raise NovaError(f"These sources lie over {_WIDEST_MERGE:.0f} pixels apart. Select the pieces of one source.")
    x, y, light = _light_round(parts, pixels)
    peaks = np.linalg.lstsq(_gaussians(parts, x, y).T, light)[0]
    shares = peaks.clip(1e-3) * parts.size**2
    shares /= shares.sum()
    dx, dy = (parts.centres - shares @ parts.centres).T
    moments = (parts.moments + np.array([dx**2, dy**2, dx * dy])) @ shares
    x, y = shares @ parts.centres
    guess = Ellipses.from_moments(x, y, moments[:, None])
    merged, _ = _fitted(guess, pixels, shift=guess.b[0] / 2, growth=1.5)
    _replace(project, image, parts, merged, f"merging of {len(parts)} sources")
    return merged


def split(
    project: Project, image: ProjectImage, source: Ellipses, pixels: Floats, at: Floats | None = None
) -> Ellipses:
    """Mark two sources in place of one, and return their ellipses. `at` gives their (x, y) positions, roughly."""
    a, b, theta = source.columns[2:, 0]
    if at is None:
        half = max(np.sqrt(a**2 - b**2), b / 2) * np.array([np.cos(theta), np.sin(theta)])
        parts, misfit = _fitted(Ellipses.circles(source.centres + np.array([half, -half]), b), pixels, a + 1, 2.0)
        # An elongated source may hide a close pair that no fit can prove. A round one shows no way to divide it.
        one, misfit_of_one = _fitted(source, pixels, shift=b, growth=2.0)
        is_single = one.a[0] < _ROUND * one.b[0] and misfit > _BETTER_FIT * misfit_of_one
    else:
        parts, is_single = _fitted(Ellipses.circles(at, b), pixels, shift=SAME_PLACE, growth=2.0)[0], False
    if is_single or np.ptp(parts.centres, axis=0).max() <= SAME_PLACE:
        raise NovaError("Nova finds only one source in this light. To add another, mark its centre.")
    _replace(project, image, source, parts, "splitting of a source")
    return parts


def _replace(project: Project, image: ProjectImage, old: Ellipses, new: Ellipses, action: str) -> None:
    """Mark the new sources, and reject each old one that is not simply a new one with another shape."""
    x, y = new.centres.mean(0)
    reach = abs(old.centres - (x, y)).max() + DRAWN_SIGMAS * old.a.max() + 5
    labels = project.labels.on(image.id, Square.round(x, y, reach))
    rows = labels_of(old, labels)
    rows = rows[rows >= 0]
    class_name = next((str(name) for name in labels.class_names[rows] if name), None)
    gone = old[pair_up(cores(Ellipses.circles(new.centres, 1.5)), old.centres) < 0]
    added = [Label(image.id, x, y, Verdict.REJECT) for x, y in gone.centres.tolist()]
    for x, y, *shape in new.columns.T.tolist():
        image.check_position(x, y)
        added.append(Label(image.id, x, y, Verdict.SOURCE, shape=image.checked_shape(*shape), class_name=class_name))
    project.labels.add(added, f"{action} at {x + 1:.1f}, {y + 1:.1f} on {image.file_name}", replacing=labels.ids[rows])


def _listed_at(analysis: Analysis, positions: ArrayLike) -> Ellipses:
    """Return the catalogue's sources at 1-based positions, each once."""
    points = np.asarray(positions, float) - 1
    if points.ndim != 2 or points.shape[1] != 2 or not np.isfinite(points).all():
        raise NovaError("Each position needs an x and a y.")
    listed = curate(analysis, analysis.project.labels.on(analysis.image.id)).listed
    rows, found, radii = points_inside(listed.grown(DRAWN_SIGMAS), points)
    nearest = []
    for point, (x, y) in enumerate(points + 1):
        if point not in found:
            raise NovaError(f"{analysis.image.file_name} has no source at {x:g}, {y:g}.")
        nearest.append(rows[found == point][radii[found == point].argmin()])
    return listed[np.unique(np.array(nearest, int))]


def _light_round(sources: Ellipses, pixels: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the x, y and value of the pixels round sources, with the sky near 0 and the highest at 1."""
    inside = footprints(sources.grown(_FITTED_SIGMAS, 2), pixels.shape).exclusive()
    inside = inside[np.isfinite(inside.values_in(pixels))]
    inside = inside[:: len(inside.x) // _MOST_PIXELS + 1]
    values = inside.values_in(pixels).astype(float)
    if not len(values) or not np.ptp(values):
        raise NovaError("There is no light to measure here.")
    return inside.x.astype(float), inside.y.astype(float), (values - np.quantile(values, 0.2)) / np.ptp(values)


def _gaussians(sources: Ellipses, x: Floats, y: Floats) -> Floats:
    """Return each ellipse's Gaussian of unit peak at these positions, as (sources, positions)."""
    u, v = sources.along_axes(np.arange(len(sources))[:, None], x, y)
    return np.exp(-(u**2 + v**2) / 2)


def _fitted(guess: Ellipses, pixels: Floats, shift: float, growth: float) -> tuple[Ellipses, float]:
    """Fit Gaussians and a flat sky, and return their ellipses and the variance of the residual.

    The best-fitting Gaussian has a source's adaptive moments. Each centre stays within `shift` pixels of its guess,
    and each axis within a factor of `growth`.
    """
    x, y, light = _light_round(guess, pixels)

    def ellipses(steps: Floats) -> Ellipses:
        dx, dy, of_a, of_b, turn = steps.reshape(5, -1)
        a, b = (np.array([guess.a, guess.b]) * growth ** np.array([of_a, of_b])).clip(SMALLEST_SIGMA)
        return Ellipses.of(guess.x + shift * dx, guess.y + shift * dy, a, b, guess.theta + turn * np.pi / 2)

    def residual(steps: Floats) -> Floats:
        design = np.vstack([_gaussians(ellipses(steps), x, y), np.ones(len(x))]).T
        return np.asarray(design @ np.linalg.lstsq(design, light)[0] - light)

    best = least_squares(residual, np.zeros(5 * len(guess)), bounds=(-1, 1), max_nfev=_MOST_STEPS)
    return ellipses(best.x), float(best.fun.var())
