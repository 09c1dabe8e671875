"""Measuring one list of sources on many images, on this machine or on a Dask cluster."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
from astropy.table import Table

from nova_engine.cluster import on_cluster
from nova_engine.errors import NovaError, counted
from nova_engine.io.files import Hdu, ImageSource
from nova_engine.label_files.positions import read_positions
from nova_engine.multi_image.cross_match import CrossMatch, compare
from nova_engine.multi_image.detecting import Detection, list_from_image, list_from_project, project_inputs
from nova_engine.multi_image.forced import Outcome, measure_input
from nova_engine.multi_image.inputs import ImageInput, image_inputs, is_list_of_positions
from nova_engine.multi_image.listing import list_from_table
from nova_engine.multi_image.results import ForcedPhotometry
from nova_engine.multi_image.source_list import SourceList
from nova_engine.parallel import SMALL_IMAGE_BYTES, in_processes, process_count
from nova_engine.photometry.settings import Photometry
from nova_engine.progress import Notify, Progress, silent, stage, warn
from nova_engine.project.images import ProjectImage
from nova_engine.project.project import Project

_LISTING_SHARE = 0.15
"""Of the progress bar."""
_NOTICES_OF_A_KIND = 3
"""A series would otherwise repeat one notice for every frame, and hide the failures among them."""


def measure(
    sources: ImageSource | Table,
    images: ImageSource | Iterable[ImageSource],
    *,
    together: bool = False,
    comparison: Iterable[int] | None = None,
    reference: ImageSource | None = None,
    aligned: bool = False,
    photometry: Photometry | None = None,
    columns: str | None = None,
    coordinates: str | None = None,
    model: str | Path | None = None,
    threshold: float | None = None,
    device: str = "auto",
    hdu: Hdu = None,
    plane: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
    notify: Notify = warn,
) -> ForcedPhotometry:
    """Measure one list of sources on many images, with their positions and intrinsic shapes held.

    Parameters
    ----------
    sources : path, array or astropy.table.Table
        An image to detect on, a catalogue, or a table of positions.
    images : list of paths or arrays
        A path may be a folder. Each image is measured with its own PSF, sky and zero point.
    together : bool
        With an image as `sources`, list what shows in the sum of all the images or in any one band.
    comparison : iterable of int, optional
        The NUMBERs of the comparison stars. By default Nova chooses them.
    reference : path or array, optional
        The image that a table's positions are on. The default is a catalogue's own image, or for RA and Dec one that is
        rich in stars, or else the first.
    aligned : bool
        The images share one pixel grid, so that neither a WCS nor stars are needed to relate them.
    photometry : Photometry, optional
        What it gives holds for every image, in place of their headers.
    columns, coordinates : str, optional
        A table's two columns of positions, as "x,y", and what they hold, where Nova cannot tell.
    model, threshold, device : optional
        As for `Detector`. They matter only with an image as `sources`.
    hdu : int or str, optional
        The default is every sky image of a file.
    plane : int, optional
        Of a cube, from 1.
    scheduler : str, optional
        The address of a Dask scheduler whose workers see the same files.
    progress, notify : callable, optional
        `notify` is also told of each image that cannot be read or placed. Such an image stops no other.

    Returns
    -------
    ForcedPhotometry
        Its `table` has a row for each source on each image, and its `wide` a row for each source.
    """
    named = partial(image_inputs, photometry=photometry or Photometry(), hdu=hdu, plane=plane)
    inputs = named(images)
    if not inputs:
        raise NovaError("There is no image to measure.")
    progress(0, "Listing the sources")
    if is_list_of_positions(sources):
        if together:
            raise NovaError("Detecting on the images together needs an image as the sources, and not a table.")
        found = read_positions(sources, columns, coordinates)
        for notice in found.notices:
            notify(notice)
        listed = list_from_table(found, inputs, None if reference is None else named(reference)[0], notify)
    elif reference is not None:
        raise NovaError("An image that is detected on is the reference image itself, so name no other.")
    else:
        detection = Detection(Path(model) if model else None, threshold, device)
        others = inputs if together else []
        listed = list_from_image(named(sources)[0], detection, others, aligned, stage(progress, 0, _LISTING_SHARE))
    return _measure_all(listed, inputs, comparison, aligned, scheduler, progress, notify)


def measure_project(
    project: Project,
    image: str | Path | None = None,
    *,
    comparison: Iterable[int] | None = None,
    aligned: bool = False,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress = silent,
    notify: Notify = warn,
) -> ForcedPhotometry:
    """Measure a project's curated sources on all its images.

    Parameters
    ----------
    project : Project
    image : str or Path, optional
        The list is this image's curated catalogue, with its NUMBERs, followed by the sources that you have marked on
        other images. The default is the image with most of your labels, or else the first.
    comparison, aligned, device, scheduler, progress, notify : optional
        As for `measure`.

    Returns
    -------
    ForcedPhotometry
    """
    progress(0, "Listing the sources")
    listed = list_from_project(project, image, device, aligned)
    return _measure_all(listed, project_inputs(project), comparison, aligned, scheduler, progress, notify)


def _measure_all(
    sources: SourceList,
    inputs: list[ImageInput],
    comparison: Iterable[int] | None,
    aligned: bool,
    scheduler: str | None,
    progress: Progress,
    notify: Notify,
) -> ForcedPhotometry:
    comparison = None if comparison is None else list(comparison)
    sources.rows_of(comparison or ())  # A wrong number is refused before the slow part.
    work, outcomes, told = partial(measure_input, sources, aligned), dict[ImageInput, Outcome](), Counter[str]()
    if scheduler:
        done = on_cluster(work, inputs, scheduler)
    else:
        done = zip(inputs, in_processes(work, inputs, _processes_for(sources, inputs)), strict=True)
    for image, outcome in done:
        outcomes[image] = Outcome([], [], [f"{image.name}: {outcome}"]) if isinstance(outcome, NovaError) else outcome
        for notice in dict.fromkeys(outcomes[image].notices):
            told[kind := _kind_of(notice)] += 1
            if told[kind] <= _NOTICES_OF_A_KIND:
                notify(notice)
        for failure in outcomes[image].failures:
            notify(failure)
        progress(_LISTING_SHARE + (1 - _LISTING_SHARE) * len(outcomes) / len(inputs), f"Measured {image.name}")
    if untold := sum(max(0, count - _NOTICES_OF_A_KIND) for count in told.values()):
        notify(f"Other images gave {counted(untold, 'more notice')} of these kinds.")
    results = [result for image in inputs for result in outcomes[image].results]
    failures = tuple(failure for image in inputs for failure in outcomes[image].failures)
    if not results:
        raise NovaError(f"No image could be measured. {failures[0]}")
    measured = ForcedPhotometry(sources, results, failures).with_comparison(comparison)
    if any(len(band.images) > 1 and not len(band.curves.comparison) for band in measured.bands.values()):
        notify("No star is bright and unsaturated enough for comparison, so FLUX_REL is empty. You can name some.")
    return measured


def _processes_for(sources: SourceList, inputs: list[ImageInput]) -> int:
    """Return how many processes share the images. One that is in memory, such as an open HDU, cannot be handed over."""
    is_small = np.prod(sources.field.shape) * np.float32().itemsize <= SMALL_IMAGE_BYTES
    are_files = all(isinstance(each.source, Path | ProjectImage) for each in inputs)
    return process_count(len(inputs)) if is_small and are_files else 1


def _kind_of(notice: str) -> str:
    """Return a notice without the image's name that begins it, and without its numbers."""
    return re.sub(r"[\d.,]+", "", notice.split(": ", 1)[-1])


def cross_match(
    catalog: ImageSource | Table,
    reference: str | Path | Table,
    magnitude: str | None = None,
    *,
    flux: str = "FLUX_FIT",
    radius: float | None = None,
    columns: str | None = None,
    coordinates: str | None = None,
    model: str | Path | None = None,
    threshold: float | None = None,
    device: str = "auto",
    hdu: Hdu = None,
    plane: int | None = None,
) -> CrossMatch:
    """Compare a catalogue with a reference catalogue, and fit a zero point to one of the reference's columns.

    Parameters
    ----------
    catalog : path, array or astropy.table.Table
        One of Nova's catalogues, a wide table of `measure`, or an image to detect on.
    reference : path or astropy.table.Table
        Any table of positions. It is matched on the sky if both sides have RA and Dec, and otherwise in pixels.
    magnitude : str, optional
        The reference's column of magnitudes. Without it no zero point is fitted.
    flux : str
        The catalogue's column of fluxes that the zero point is for.
    radius : float, optional
        The largest distance of a match once the common offset is taken out, in arcseconds or pixels. The default is
        the FWHM of the catalogue's stars, or 2 if the catalogue does not give it.
    columns, coordinates : str, optional
        The reference's two columns of positions, as "x,y", and what they hold, where Nova cannot tell.
    model, threshold, device, hdu, plane : optional
        As for `Detector`. They matter only with an image as `catalog`.

    Returns
    -------
    CrossMatch
    """
    theirs, frame = read_positions(reference, columns, coordinates), None
    if not is_list_of_positions(catalog):
        [image] = image_inputs(catalog, Photometry(), hdu, plane)
        catalog, frame = Detection(Path(model) if model else None, threshold, device).catalog(image)
    return compare(read_positions(catalog), theirs, magnitude, flux, radius, frame)
