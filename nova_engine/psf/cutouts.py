"""Cutouts of the stars that measure the PSF, in which each star is fitted together with its neighbours."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage, special

from nova_engine.geometry.ellipses import Floats, Integers, Mask
from nova_engine.io.samples import SIGMA_PER_MAD
from nova_engine.psf.point_fit import fit_points
from nova_engine.psf.stamps import evaluate_stamp
from nova_engine.psf.table import Psf

_MODEL_ERROR, _NEIGHBOUR_ERROR = 0.01, 0.03
"""Shares of a star's and of its neighbours' light that count as noise, so that no one bright star sets the PSF."""
_OUTLIER = 4.0
"""The residual, in sigmas, at which a pixel has half its weight."""
_NEIGHBOUR_SNR = 5.0
_NEIGHBOUR_CONTRAST, _MOST_OVERLAP = 0.5, 0.3
"""A peak that is fainter than this share of the star's light there, or overlaps it more, may be an error of the PSF."""
_BRIGHTEST_FEATURE = 0.05
"""As a share of the star's flux. A brighter peak is a neighbour even if every star has it, as on a regular grid."""
_RING_CONTRAST = 3.0
"""A neighbour is this many times as bright as the rest of its circle round the star. An arc of a ring is not."""
_BRIGHTEST, _BRIGHT_SHARE = 7, 0.15
"""How many stars show the PSF's own errors, and the share of the brightest one's flux that they need."""
_CORE_LEVEL = 0.03
"""The share of a star's peak above which its pixels judge its fit."""
_MISFIT, _WIDER = 6.0, 2.0
"""A star has half its say at this chi-square against the typical star's, or if it is wider by this many errors."""
_NARROW, _WIDTH_SCATTER = 0.3, 0.02
"""The quantile of the widths that stands for a star's, and the share by which stars' variances differ without noise."""
_FAINTEST_LIGHT = 0.2
"""In sigmas. A neighbour is drawn out to where it is as faint as this."""
_FITTED_SHARE, _SWEEPS = 0.8, 2
"""A source is fitted on the pixels that hold this share of its flux, this many times in each round."""


@dataclass(eq=False)
class Cutouts:
    """Stacks of shape (stars, side, side), in units of the sky's noise, and the point sources fitted to them."""

    light: Floats
    """The pixels less the local sky, and zero where blank."""
    usable: Floats
    places: Floats
    """Each star's (x, y) on the frame."""
    sources: Floats
    """Rows of x, y and flux, on the cutouts. The stars come first, and then their neighbours."""
    owner: Integers
    """The cutout of each row of `sources`."""

    def __post_init__(self) -> None:
        self.model = np.zeros((len(self), 3, *self.light.shape[1:]))
        """Each star at unit flux, and its derivatives by x and y."""
        self.residual, self.weight = self.light.copy(), self.usable.copy()
        self.variance = np.ones_like(self.light)
        """Of each pixel from noise alone. The weights also allow for errors of the model."""
        self.noise, self.likeness = np.ones((2, len(self)), np.float32)
        """Each cutout's own sky noise, and from 0 to 1 how like the others its star is. A galaxy or a pair is not."""

    @classmethod
    def of(cls, light: Floats, places: Floats, flux: Floats) -> Cutouts:
        """Start from cutouts round the stars' nearest pixels, less a rough sky and not finite where blank."""
        usable = np.isfinite(light)
        sources = np.column_stack([light.shape[1] // 2 + places - np.rint(places), flux])
        return cls(np.where(usable, light, 0), usable.astype(np.float32), places, sources, np.arange(len(places)))

    def __len__(self) -> int:
        return len(self.light)

    @property
    def flux(self) -> Floats:
        """Each star's total flux."""
        return self.sources[: len(self), 2]

    @property
    def offsets(self) -> Floats:
        """Each star's (x, y) from the middle pixel of its cutout."""
        return self.sources[: len(self), :2] - self.light.shape[1] // 2

    @property
    def starlight(self) -> Floats:
        """Each star's model, without its neighbours."""
        return np.multiply(self.model[:, 0], self.flux[:, None, None], dtype=np.float32)

    def rescale(self, factor: float) -> None:
        """Multiply the fluxes by a factor, by which the PSF has been divided."""
        self.sources[:, 2] *= factor
        self.model /= factor

    def subtract(self, psf: Psf) -> None:
        """Subtract every source as it is now known."""
        self._fit(psf, 0)

    def refit(self, psf: Psf) -> None:
        """Fit the sources and the sky with a new PSF, and weigh the pixels by what is left."""
        self._fit(psf, _SWEEPS)
        sky = ((self.residual * self.weight).sum((1, 2)) / self.weight.sum((1, 2)).clip(1e-30))[:, None, None]
        self.light -= sky
        self.residual -= sky
        kept = (self.sources[:, 2] > 0) | (np.arange(len(self.owner)) < len(self))
        self.sources, self.owner = self.sources[kept], self.owner[kept]
        self.reweigh()

    def reweigh(self) -> None:
        """Set each pixel's weight from the noise that the residuals show, and discount the outliers."""
        star = self.starlight.clip(0)
        neighbours = (self.light - self.residual - star).clip(0)
        # What the bright stars all show is the PSF's error. Taken for noise, it would never be corrected.
        flux, bright = self.flux[:, None, None].clip(1e-9).astype(np.float32), self._brightest
        own = (self.residual - flux * _shared((self.residual * self.usable / flux)[bright])) * self.usable
        self.noise = _typical_noise(own, self.usable).clip(1)
        variance = self.noise[:, None, None] ** 2 + (_NEIGHBOUR_ERROR * neighbours) ** 2
        core = (star > _CORE_LEVEL * star.max((1, 2), keepdims=True)) & (self.usable > 0)
        # The gain may be unknown or wrong, so the photon noise is measured.
        variance += _excess(own**2, variance, star, core) * (star + neighbours)
        self.variance = variance.copy()
        squares = self.residual**2 * self.usable
        shape_error = _excess(squares[bright], variance[bright], star[bright] ** 2, core[bright])
        variance += (_MODEL_ERROR * star) ** 2
        squares = np.minimum(squares, own**2) / (variance + shape_error * star**2)
        misfit = (np.minimum(squares, 100) * core).sum((1, 2)) / core.sum((1, 2)).clip(1)
        misfit /= max(float(np.median(misfit)), 1.0)
        self.likeness = 1 / (1 + (misfit / _MISFIT) ** 4) / (1 + (self._extra_width(variance) / _WIDER) ** 4)
        outlying = (squares / _OUTLIER**2).clip(0, 1e6)
        self.weight = self.usable / (variance * (1 + outlying**2))
        self.variance *= 1 + outlying

    @property
    def star_weight(self) -> Floats:
        """Each star's say in the PSF."""
        has_stayed = (self.flux > 0) & (abs(self.offsets).max(1) < self.light.shape[1] / 8)
        return has_stayed * self.likeness

    @property
    def _brightest(self) -> Integers:
        """The few stars that are bright enough to show the PSF's own errors."""
        flux = self.flux[:_BRIGHTEST]
        # The brightest is among them even if no flux is positive.
        return np.flatnonzero((flux >= _BRIGHT_SHARE * flux.max()) | (flux == flux.max()))

    def _extra_width(self, variance: Floats) -> Floats:
        """Return by how many errors each star is wider than the narrow ones, since nothing is narrower than a star."""

        def products(first: Floats, second: Floats) -> Floats:
            return (first * second * self.usable / variance).sum((1, 2))

        # Blurring a star by a share t of its variance adds t sigma^2 / 2 times its Laplacian.
        star, flux = self.model[:, 0], self.flux.clip(1e-9)
        blur = ndimage.laplace(star, axes=(1, 2)) / (8 * np.pi * max((star[0] ** 2).sum(), 1e-30))
        blur -= star * (products(blur, star) / products(star, star).clip(1e-30))[:, None, None]
        norm = products(blur, blur).clip(1e-30)
        spread = products(blur, self.residual) / (norm * flux)
        precision = 1 / (1 / (norm * flux**2) + _WIDTH_SCATTER**2)
        # Noise alone puts that quantile below the stars' true width, by a known share of the errors.
        lifted = spread - special.ndtri(_NARROW) / np.sqrt(precision)
        # Faint galaxies may outnumber the stars, so the few bright sources have the say.
        stellar = np.quantile(lifted, _NARROW, weights=precision**2, method="inverted_cdf")
        sigmas = (spread - stellar) * np.sqrt(precision)
        # Where the PSF varies, the stars scatter by more than their errors, to the narrow side as well.
        narrow = sigmas < 0
        scatter = np.average(sigmas[narrow] ** 2, weights=precision[narrow]) if narrow.sum() > 2 else 1
        return sigmas.clip(0) / np.sqrt(max(scatter, 1))

    def add_neighbours(self, psf: Psf) -> None:
        """Add a source at each clear peak of the residuals, filtered with the PSF."""
        side = self.light.shape[1]
        reach = min(int(psf.radius_holding(_FITTED_SHARE)) + 1, side // 2)
        middle_x, middle_y = np.rint(np.median(self.places, axis=0))
        kernel = psf.image_at(middle_x, middle_y, reach).astype(np.float32)
        size = (fft.next_fast_len(side + reach, real=True),) * 2
        spectrum = fft.rfft2(kernel[::-1, ::-1] / (kernel**2).sum(), size)
        inner = (..., slice(reach, reach + side), slice(reach, reach + side))
        flux = fft.irfft2(fft.rfft2(self.residual * self.usable, size) * spectrum, size)[inner]
        overlap = fft.irfft2(fft.rfft2(self.model[0, 0], size) * spectrum, size)[inner]
        noise = _typical_noise(flux, self.usable).clip(np.sqrt(psf.noise_area))[:, None, None]
        own = self.flux[:, None, None].clip(1e-9)
        # What the bright stars all show at the same offset is a part of the PSF that is yet to be learnt.
        common = np.median(((flux - 2 * noise).clip(0) / own)[:_BRIGHTEST], axis=0)
        floor = _NEIGHBOUR_CONTRAST * overlap + np.minimum(3 * common, _BRIGHTEST_FEATURE)
        rings = _RING_CONTRAST * _ring_medians(flux) / own
        # A ring round one star may be its neighbours. One that the bright stars share is the PSF's, however bright.
        floor = floor + rings.clip(0, np.median(rings[:_BRIGHTEST], axis=0).clip(2 * _BRIGHTEST_FEATURE))
        peak = (flux > _NEIGHBOUR_SNR * noise + own * floor) & (overlap < _MOST_OVERLAP)
        owner, y, x = np.nonzero(peak & (flux == ndimage.maximum_filter(flux, (1, 3, 3))))
        self.sources = np.vstack([self.sources, np.column_stack([x, y, flux[owner, y, x]])])
        self.owner = np.append(self.owner, owner)

    def _fit(self, psf: Psf, sweeps: int) -> None:
        """Improve the sources in so many sweeps, and then draw the stars' models and the residuals afresh."""
        # A constant PSF has one table for all the cutouts.
        tables = np.tensordot(psf.terms_at(*self.places.T), psf.basis, 1)[:, None] if psf.degree else psf.basis[None]
        # The brightest light at or beyond each distance from a star says how far a neighbour must be drawn.
        beyond = np.maximum.accumulate(psf.ring_means()[::-1])
        fitted = int(np.ceil(psf.radius_holding(_FITTED_SHARE)))
        faintest = _FAINTEST_LIGHT * self.noise[self.owner] / self.sources[:, 2].clip(1e-9)
        radii = (len(beyond) - np.searchsorted(beyond, faintest)).clip(fitted, psf.radius)
        known = (self.weight, self.usable), tables, psf.oversampling, fitted
        if sweeps:
            fit_points(self.light.copy(), *known, self.sources, self.owner, np.minimum(radii, 3 * fitted), sweeps)
        self.residual, rest = self.light.copy(), slice(len(self), None)
        fit_points(self.residual, *known, self.sources[rest], self.owner[rest], radii[rest], 0)
        for star, model in enumerate(self.model):
            x, y = self.sources[star, :2]
            evaluate_stamp(tables[star % len(tables)], psf.oversampling, np.ones(1), x, y, model)
        self.residual -= self.starlight


def _shared(stack: Floats) -> Floats:
    """Return what most of some cutouts show. A lone one must show it on both sides, as a neighbour would not."""
    stack = np.concatenate([stack, stack[:, ::-1, ::-1]]) if len(stack) == 1 else stack
    return np.median(np.concatenate([stack, 0 * stack[:1]]) if len(stack) == 2 else stack, axis=0)


def _ring_medians(stack: Floats) -> Floats:
    """Return, at each pixel of each cutout, the median of the pixels that are as far from its middle."""
    offsets = np.arange(stack.shape[1]) - stack.shape[1] // 2
    ring = np.rint(np.hypot(offsets, offsets[:, None])).astype(int)
    return np.array([np.median(stack[:, ring == each], axis=1) for each in range(ring.max() + 1)]).T[:, ring]


def _excess(squares: Floats, variance: Floats, pattern: Floats, used: Mask) -> float:
    """Return the multiple of `pattern` that the variance lacks, for the typical pixel among those that are used."""
    excess = (squares[used] * SIGMA_PER_MAD**2 - variance[used]) / pattern[used].clip(1e-30)
    return max(float(np.median(excess)), 0.0) if excess.size else 0.0


def _typical_noise(stack: Floats, usable: Floats) -> Floats:
    """Return each cutout's scatter, from the darker half of a sample of its pixels, which holds no sources."""
    step = max(1, stack.shape[1] // 16)
    values = np.where(usable[:, ::step, ::step] > 0, stack[:, ::step, ::step], np.inf).reshape(len(stack), -1)
    values.sort(axis=1)
    count = np.isfinite(values).sum(1)
    low, middle = np.nan_to_num(values[np.arange(len(stack)), (count * [[0.16], [0.5]]).astype(int)], posinf=0)
    return middle - low
