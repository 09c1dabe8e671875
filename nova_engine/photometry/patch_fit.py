"""The fit of all the sources of one patch, and of the sky beneath them."""

import numpy as np

from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.photometry import defects, local_sky, solver, statistics
from nova_engine.photometry.excess_noise import ExcessNoise
from nova_engine.photometry.extent import wider_than_stars
from nova_engine.photometry.mixtures import concentration_of, psf_mixture, sersic_index, sersic_shares
from nova_engine.photometry.outskirts import add_outskirts
from nova_engine.photometry.patch import Patch
from nova_engine.photometry.profiles import RADIUS_PER_SIGMA, TYPICAL_INDEX, Profiles
from nova_engine.photometry.rendering import CONCENTRATION, E1, E2, FLUX, LOG_RADIUS, PARAMETERS, SKY, Optics, X, Y
from nova_engine.photometry.windows import FULL_DEPTH, ROUGH_DEPTH, windows_of
from nova_engine.psf.table import Psf

_ASSUMED_SKY_COUNTS = 25.0
"""The weights take the sky's noise to be this many electrons. They then suit most frames, and no gain moves a flux."""
_POSITION_PRIOR = 0.4
"""How far a detector's position may be out, in sigmas of the source."""
_SHAPE_PRIOR = {LOG_RADIUS: 0.6, E1: 0.7, E2: 0.7, CONCENTRATION: 1.2}
"""The widths of the priors on a galaxy's shape. They matter only to galaxies that are too faint to show one."""
_TELLING_SNR, _PRIOR_GALAXIES = 10.0, 5
"""Galaxies above this S/N move those priors, whose present means count as this many galaxies."""
_SURE_SNR = 150.0
"""Above this S/N, a galaxy's own pixels settle its shape."""
_MODE_BIAS = 0.7
"""A steeper profile fits over a wider range of fluxes and radii, so the mean of its concentration lies above the best
fit's, by up to this much."""
_RADII_IN_REACH = 2.0
"""A galaxy's half-light radius is at most its reach over this."""
_WIDEST_POINT_LIKE = 2.5
"""The largest half-light radius, in the PSF's sigmas, of a source that was seen to be about as small as a star."""
_FIRST_SKY_ERROR = 0.1
"""Of the frame's own sky, in sigmas of a pixel's noise."""
_SKY_CELL, _FINE_SKY_CELL, _SMALLEST_SKY_CELL = 10.0, 6.0, 8
"""The side of the sky's finest cells in the PSF's sigmas, at first and once the stars are fitted, and in pixels."""


class PatchFit:
    """A fit in progress. Positions are the patch's own, and fluxes are in its `unit`.

    Parameters
    ----------
    patch, psf
        The pixels, and the PSF of their frame.
    terms
        The PSF's spatial terms at each source.
    profiles
        Where the fit starts.
    reach
        The furthest that each source's window may extend, in pixels.
    frozen
        The sources that have been fitted elsewhere, and are only subtracted.
    hold
        Whether positions and shapes are held, and fluxes may be negative.
    """

    def __init__(
        self, patch: Patch, psf: Psf, terms: Floats, profiles: Profiles, reach: Floats, frozen: Mask, hold: bool
    ) -> None:
        self.patch, self.psf, self._reach, self._frozen, self._hold = patch, psf, reach, frozen, hold
        self.light, self.sky, self.noise_factor = patch.light.copy(), patch.sky.copy(), 1.0
        self.model, self.defects = np.zeros_like(self.light), np.zeros(self.light.shape, bool)
        self._variance = patch.variance if patch.saturated is None else patch.variance * ~patch.saturated
        self._scale_variance(np.float32(1))
        sample = patch.variance[::7, ::7]
        self._noise = float(np.sqrt(np.median(sample[sample > 0]))) if sample.any() else 1.0
        self._optics = Optics(psf.basis, psf.oversampling, *psf_mixture(psf), sersic_shares())
        self._is_mapped = False
        self._open: Integers = np.empty(0, int)
        self._sections: list[tuple[slice, slice]] = []

        parameters, width = _parameters(profiles), np.ones((len(profiles), PARAMETERS))
        width[:, SKY] = _FIRST_SKY_ERROR * self._noise
        width[:, [X, Y]] = _POSITION_PRIOR * profiles.as_seen(psf).size[:, None]
        width[:, list(_SHAPE_PRIOR)] = list(_SHAPE_PRIOR.values())
        mean = parameters.copy()
        mean[:, CONCENTRATION] = concentration_of(np.array(TYPICAL_INDEX))
        windows, plane_counts = np.zeros((len(profiles), 4), int), np.zeros(len(profiles), int)
        starts, stamps = np.zeros(1, int), np.zeros(0, np.float32)
        largest = np.where(profiles.is_galaxy, reach / _RADII_IN_REACH, _WIDEST_POINT_LIKE * psf.star.size)
        largest = np.maximum(largest, profiles.size)
        lowest_flux = -1e30 if hold else 0.0
        self.models = solver.Models(
            parameters,
            mean,
            width,
            np.log(largest),
            profiles.is_galaxy,
            terms,
            windows,
            plane_counts,
            starts,
            stamps,
            parameters.copy(),
            lowest_flux,
        )
        self._lay_out(np.where(np.isnan(profiles.flux), self._rough_flux(profiles), profiles.flux))

    @property
    def profiles(self) -> Profiles:
        """The sources as they are fitted so far."""
        p = self.models.parameters.T
        s = np.sqrt(1 + p[E1] ** 2 + p[E2] ** 2)
        shapes = Ellipses.from_moments(p[X], p[Y], np.exp(2 * p[LOG_RADIUS]) * np.array([s + p[E1], s - p[E1], p[E2]]))
        return Profiles.of_shapes(
            shapes, np.where(self.models.is_galaxy, sersic_index(p[CONCENTRATION]), np.nan), p[FLUX]
        )

    def hold_positions(self) -> None:
        """Keep the centres where they are, while the shapes are fitted."""
        self.models.prior_width[:, [X, Y]] = 1e-6

    def fit_fluxes(self, sweeps: int) -> None:
        """Fit the fluxes alone."""
        self._sweep(np.full(len(self._frozen), solver.FLUX_ONLY), sweeps)

    def fit(self, sweeps: int) -> None:
        """Fit every parameter that is not held."""
        self._sweep(self._freedom, sweeps)

    def fit_sky(self, flat: bool = False) -> None:
        """Measure the sky again, on the image less the present model. A `flat` one is a plane between any seams."""
        side = max(
            _SMALLEST_SKY_CELL, round((_FINE_SKY_CELL if self._is_mapped else _SKY_CELL) * self.psf.star.size[0])
        )
        if not self._sections:
            self._sections = local_sky.find_seams(self.light, self.model, self._variance, self.patch.count)
            self.noise_factor = self._excess_noise().factor
            self._scale_variance(np.float32(self.noise_factor**2))
        galaxies = self.model_of(np.flatnonzero(self.models.is_galaxy & ~self._frozen))
        x, y = np.rint(self.models.parameters[:, [X, Y]]).astype(int).clip(0, np.array(self.model.shape[::-1]) - 1).T
        for part in self._sections:
            light, sky = self.light[part], self.sky[part]
            change, weight = local_sky.cell_means(
                light, self.model[part], self._weighing[part], (side, side), self.patch.count
            )
            # A galaxy's outskirts look like sky, so a cell is no surer than the galaxies' light in it is faint.
            weight /= 1 + weight * local_sky.cell_averages(galaxies[part], side) ** 2
            (rows, columns), outskirts = part, np.zeros_like(change)
            if self._is_mapped:
                add_outskirts(outskirts, (columns.start, rows.start), side, self._optics, self.models)
            level = local_sky.cell_averages(sky, side) + change - outskirts
            if flat:
                level, variance = local_sky.flat_sky(level, weight)
            else:
                level, variance = local_sky.smooth_sky(level, weight, local_sky.cell_averages(self.model[part], side))
            light += sky
            sky[:] = local_sky.enlarged(level, side, sky.shape)
            light -= sky
            if self._is_mapped:
                variance = variance + local_sky.interpolation_error(level) ** 2
            on = (y >= rows.start) & (y < rows.stop) & (x >= columns.start) & (x < columns.stop)
            cells = (y[on] - rows.start) // side, (x[on] - columns.start) // side
            # To each source, its neighbours' outskirts are a sky.
            self.models.prior_mean[on, SKY] = outskirts[cells]
            self.models.prior_width[on, SKY] = np.sqrt(variance[cells]).clip(1e-4 * self._noise)

    def mask_defects(self) -> None:
        """From now on, leave out the hot pixels and cosmic rays that the residual shows."""
        if self.psf.star.b[0] > defects.NARROWEST_PSF:
            self.defects |= defects.find_defects(self.light, self.model, self._weighing, self.patch.count)
            self._variance = self._variance * ~self.defects
            self._scale_variance(self._variance_factors)

    def map_noise(self) -> None:
        """From now on, allow for structure too fine for the sky's cells, as on a nebula or in a cluster's core."""
        self._is_mapped = True
        self._scale_variance(self._excess_noise().variance_factors())

    def choose_models(self, stars: Mask) -> None:
        """Make galaxies of the sources that are wider than a star, and stars of the others and of `stars`."""
        models, profiles = self.models, self.profiles
        spread, error = both = np.full((2, len(profiles)), np.nan)
        both[:, ~self._frozen] = self.spreads(np.flatnonzero(~self._frozen))
        wider = wider_than_stars(profiles, spread, error, self.psf.noise_area)
        # A faint, wide galaxy has too little light in its core for a spread.
        diffuse = models.is_galaxy & (profiles.size > 2 * RADIUS_PER_SIGMA * self.psf.star.size) & ~(spread < 0)
        is_galaxy = np.where(self._frozen, models.is_galaxy, (wider | diffuse) & ~stars)
        new = is_galaxy & ~models.is_galaxy
        extra_variance = spread[new] / (1 - spread[new].clip(max=1.5) / 2)
        radius = RADIUS_PER_SIGMA * self.psf.star.size * np.sqrt(extra_variance.clip(max=2))
        models.parameters[new, LOG_RADIUS] = models.prior_mean[new, LOG_RADIUS] = np.log(radius)
        models.is_galaxy[:] = is_galaxy
        self.resize_windows()

    def centre_priors(self) -> None:
        """Move the priors on the galaxies' sizes and indices to the mean of those that are bright enough to tell.

        The faint galaxies of a cluster of ellipticals are then not taken for discs.
        """
        models, profiles, shape = self.models, self.profiles, [LOG_RADIUS, CONCENTRATION]
        snr = profiles.flux / (np.sqrt(4 * np.pi) * profiles.as_seen(self.psf).size * self._noise * self.noise_factor)
        rows = np.flatnonzero(models.is_galaxy & ~self._frozen & (snr > _TELLING_SNR))
        # The brightest have most of the pixels, and their priors hardly hold them back.
        variances, unsure = np.zeros((len(rows), PARAMETERS)), snr[rows] < _SURE_SNR
        variances[unsure] = statistics.posterior_variances(self._pixels, models, rows[unsure], self._scratch)
        # A galaxy that its prior holds back shows only this share of its true offset.
        shown = 1 - (variances / models.prior_width[rows] ** 2)[:, shape]
        offsets = (models.parameters - models.prior_mean)[rows][:, shape]
        offsets[:, 1] += _MODE_BIAS * (shown * (1 - shown))[:, 1].clip(0)
        models.prior_mean[:, shape] += offsets.sum(0) / (shown.sum(0) + _PRIOR_GALAXIES)

    def open_windows(self, rows: Integers) -> None:
        """From now on, fit these galaxies on all the pixels in their reach."""
        self._open = rows
        self.resize_windows()

    def resize_windows(self) -> None:
        """Give each source the window that its present flux and shape call for."""
        self._lay_out(self.models.parameters[:, FLUX])

    def spreads(self, rows: Integers) -> Floats:
        """Return the spreads of these sources, and their errors."""
        sigma = float(self.psf.star.size[0])
        spreads = statistics.spreads(self._optics, self._pixels, self.models, rows, sigma, self._scratch)
        if self._is_mapped:
            # An error in the sky's level looks like a spread of twice its light in a star's area.
            flux = np.maximum(self.models.parameters[rows, FLUX], self._noise * np.sqrt(self.psf.noise_area))
            spreads[1] = np.hypot(spreads[1], 2 * self.psf.noise_area * self.models.prior_width[rows, SKY] / flux)
        return spreads

    def errors(self, rows: Integers) -> Floats:
        """Return the flux errors and reduced chi-squared of these sources."""
        noise, profiles = self.noise_variance(), self.profiles
        errors = statistics.fit_errors(self._pixels, self.models, rows, self._freedom, noise, self._scratch)
        # A ring or a doubled star overlaps its neighbours less than a Gaussian of its width would.
        seen = profiles.as_seen(self.psf, min(1, np.sqrt(self.psf.noise_area / (4 * np.pi)) / self.psf.star.size[0]))
        # The pixels give a position to about sqrt(2) sigma / (S/N).
        snr2 = 1 + profiles.flux.clip(0) ** 2 / (4 * np.pi * (seen.size * self._noise * self.noise_factor) ** 2)
        freedom = snr2 / (snr2 + 2 * (seen.size / self.models.prior_width[:, X]) ** 2) * (not self._hold)
        alone = np.full(len(seen), np.nan)
        alone[rows] = errors[0]
        errors[0] = statistics.blended_errors(seen, profiles.flux, alone, freedom)[rows]
        return errors

    def model_of(self, rows: Integers) -> Floats:
        """Return an image of the models of some of the sources."""
        image = np.zeros_like(self.model)
        solver.add_models(image, self.models, rows)
        return image

    def noise_variance(self) -> Floats:
        """Return each pixel's variance, with the sources' photon noise where that is known."""
        return self.patch.noise_variance(self.model, self._variance_factors)

    def residual_snr(self) -> Floats:
        """Return the residual over the noise that the weights assume, with NaN where a pixel is unusable."""
        variance = self._variance + np.float32(self._pixels.per_light) * self.model.clip(0)
        variance += (np.float32(solver.STAR_MODEL_ERROR) * self.model) ** 2
        return (self.light - self.model) / np.sqrt(np.where(self._variance > 0, variance, np.float32(np.nan)))

    @property
    def _freedom(self) -> Integers:
        moving = np.where(self.models.is_galaxy, solver.GALAXY, solver.STAR)
        return np.full(len(moving), solver.FLUX_ONLY) if self._hold else moving

    @property
    def _pixels(self) -> solver.Pixels:
        per_light = max(self._noise * self.noise_factor / _ASSUMED_SKY_COUNTS, self.patch.count)
        return solver.Pixels(self.light, self._weighing, self.model, per_light)

    def _sweep(self, freedom: Integers, sweeps: int) -> None:
        freedom = np.where(self._frozen, solver.FROZEN, freedom)
        solver.sweep(self._optics, self._pixels, self.models, self._order, freedom, sweeps, self._scratch)

    def _rough_flux(self, profiles: Profiles) -> Floats:
        """Estimate fluxes from the central pixels. One that is unusable may well be bright."""
        peak = np.where(profiles.values_in(self._variance) > 0, profiles.values_in(self.light), 1e3 * self._noise)
        return peak * 2 * np.pi * profiles.as_seen(self.psf).size ** 2

    def _lay_out(self, flux: Floats) -> None:
        """Draw the model afresh, on windows that suit these fluxes."""
        depth = FULL_DEPTH if self._is_mapped else ROUGH_DEPTH
        windows = windows_of(
            self.profiles, abs(flux) / self._noise, self.psf, self._reach, self._open, depth, self.model.shape
        )
        areas = (windows[:, 1] - windows[:, 0]) * (windows[:, 3] - windows[:, 2])
        earlier, counts = self.models, np.where(self._frozen, solver.STAR, self._freedom.clip(solver.STAR))
        starts = np.append(0, np.cumsum(areas * counts))
        stamps = np.empty(starts[-1], np.float32)
        self.models = earlier._replace(windows=windows, plane_counts=counts, starts=starts, stamps=stamps)
        unchanged = (windows == earlier.windows).all(1) & (counts == earlier.plane_counts)
        self._scratch = np.empty((3, areas.max(initial=0)), np.float32)
        self._order = solver.cache_friendly(np.argsort(-flux, kind="stable"), windows, self.model.shape)
        self.model[:] = 0
        solver.draw_all(self._optics, self.models, earlier, unchanged)
        solver.add_models(self.model, self.models, self._order)

    def _excess_noise(self) -> ExcessNoise:
        return ExcessNoise(self.light, self.model, self._variance, self.patch.count, self.psf.star.size[0])

    def _scale_variance(self, factors: Floats | np.float32) -> None:
        self._variance_factors = factors
        self._weighing: Floats = self._variance * factors


def _parameters(profiles: Profiles) -> Floats:
    """Return the fit's parameters, with a row for each source. An unknown flux starts at zero."""
    parameters = np.zeros((len(profiles), PARAMETERS))
    parameters[:, FLUX], parameters[:, X], parameters[:, Y] = np.nan_to_num(profiles.flux), profiles.x, profiles.y
    parameters[:, CONCENTRATION] = concentration_of(np.nan_to_num(profiles.index, nan=TYPICAL_INDEX))
    galaxies = profiles[profiles.is_galaxy].grown(1, blur=0.01)
    xx, yy, xy = galaxies.moments / galaxies.size**2
    parameters[profiles.is_galaxy, LOG_RADIUS : E2 + 1] = np.column_stack([np.log(galaxies.size), (xx - yy) / 2, xy])
    return parameters
