"""The images of one filter: their light curves, and their mean."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from astropy.stats import mad_std

from nova_engine.geometry.ellipses import Floats, Integers, Mask
from nova_engine.multi_image.comparison import ignoring_gaps
from nova_engine.multi_image.forced import APERTURE_RADII, ImageResult
from nova_engine.multi_image.light_curves import LightCurves, choose_comparison
from nova_engine.multi_image.tables import Columns

_KIND_NAMES = np.array(["fit", *(f"aperture of {radius:g} FWHM" for radius in APERTURE_RADII)])
_LONGEST_SUFFIX = 48
"""A FITS column's whole name has at most 68 characters."""


@dataclass(frozen=True, eq=False)
class Band:
    """Images of one filter, in order of time, and the light curves of all the sources on them."""

    images: list[ImageResult]
    curves: LightCurves

    @classmethod
    def of(cls, images: list[ImageResult], is_star: Mask, comparison: Integers | None) -> Self:
        """Make the light curves against the given rows, or with None against stars that Nova chooses."""
        images = [images[row] for row in np.argsort([image.mjd for image in images], kind="stable")]
        flux, error = (np.stack([getattr(image, name) for image in images], axis=1) for name in ("fluxes", "errors"))
        unreliable = np.array([image.unreliable for image in images])
        if comparison is None:
            comparison = choose_comparison(flux, error, unreliable, is_star)
        return cls(images, LightCurves.of(flux, error, unreliable, comparison))

    @property
    def steadiest(self) -> np.ndarray:
        """The name of the flux that each source's light curve is made of."""
        return _KIND_NAMES[self.curves.kind]

    @property
    @ignoring_gaps()
    def scatter(self) -> Floats:
        """The robust standard deviation of each source's relative flux."""
        return mad_std(self.curves.flux, axis=0, ignore_nan=True) / self.curves.median

    def relative(self, rows: Integers) -> Iterator[tuple[ImageResult, Columns]]:
        """Yield each image with the columns FLUX_REL and FLUXERR_REL of some sources."""
        median = self.curves.median[rows]
        for image, flux, error in zip(self.images, self.curves.flux, self.curves.error, strict=True):
            yield image, {"FLUX_REL": flux[rows] / median, "FLUXERR_REL": error[rows] / median}

    @ignoring_gaps()
    def mean(self) -> Columns:
        """Return the flux columns as weighted means, on the scale of a typical image of the band."""
        if len(self.images) == 1:
            return self.images[0].columns
        scale, zero_point = self._scale_and_zero_point()
        used = [(image.columns, each) for image, each in zip(self.images, scale, strict=True) if np.isfinite(each)]
        means: Columns = {}
        for name in (name for name in self.images[0].columns if name.startswith("FLUX_")):
            error_name = name.replace("FLUX", "FLUXERR", 1)
            flux, error = (np.array([columns[key] / each for columns, each in used]) for key in (name, error_name))
            weight = np.where(np.isfinite(flux) & (error > 0), error.astype(float) ** -2, 0)
            total = np.where(weight.any(axis=0), weight.sum(axis=0), np.nan)
            means[name], means[error_name] = np.nansum(weight * flux, axis=0) / total, total**-0.5
            if np.isfinite(zero_point):
                positive = np.where(means[name] > 0, means[name], np.nan)
                means[name.replace("FLUX", "MAG", 1)] = zero_point - 2.5 * np.log10(positive)
                means[name.replace("FLUX", "MAGERR", 1)] = 2.5 / np.log(10) * means[error_name] / positive
        flags = np.array([columns["FLAGS"] for columns, _ in used])
        measured = np.array([np.isfinite(columns["FLUX_FIT"]) for columns, _ in used])
        return means | {"FLAGS": np.bitwise_or.reduce(flags * (measured | ~measured.any(axis=0)), axis=0)}

    def _scale_and_zero_point(self) -> tuple[Floats, float]:
        """Return each image's brightness against a typical one, and that one's zero point, which may be NaN.

        The zero points give the scale if all are known, and otherwise the comparison stars do.
        """
        zero_points = np.array([image.zero_point for image in self.images])
        if np.isfinite(zero_points).all() and (np.ptp(zero_points) > 0 or np.isnan(self.curves.scale).any()):
            return 10 ** (0.4 * (zero_points - np.median(zero_points))), float(np.median(zero_points))
        scale = self.curves.scale if np.isfinite(self.curves.scale).any() else np.ones(len(self.images))
        return scale, float(np.nanmedian(zero_points - 2.5 * np.log10(scale)))


def wide_names(labels: list[str]) -> list[str]:
    """Turn the names of bands into suffixes that any format takes, and that differ even without their letter case."""
    names: list[str] = []
    for label in labels:
        name = stem = re.sub(r"[^A-Za-z0-9]+", "_", label).strip("_")[:_LONGEST_SUFFIX] or "band"
        taken = {each.lower() for each in names}
        for number in range(2, len(names) + 2):
            name = f"{stem}_{number}" if name.lower() in taken else name
        names.append(name)
    return names
