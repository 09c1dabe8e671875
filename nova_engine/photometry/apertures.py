"""SExtractor's aperture measurements, through SEP, with its default parameters."""

from typing import Any

import numpy as np
import sep
from numpy.typing import NDArray

from nova_engine.geometry.ellipses import Ellipses, Floats, Integers
from nova_engine.geometry.footprints import footprints
from nova_engine.geometry.matching import points_inside
from nova_engine.photometry.flags import Flag
from nova_engine.photometry.old_patch import Patch
from nova_engine.psf.model import Psf

KRON_FACTOR, SMALLEST_KRON, KRON_REACH = 2.5, 3.5, 6.0
ISOPHOTE, FILTER_VARIANCE = 1.5, 0.5
KRON_JITTER = 1.25
"""Noise also widens the aperture just where it adds flux. SExtractor's error leaves that out, and is too small."""
OWN_SIGMAS, WINDOW_SIGMAS, HALF_LIGHT_SIGMAS = 2.5, 3.5, 2.0

Columns = dict[str, NDArray[Any]]


def measure_apertures(
    patch: Patch, filling: Floats, sources: Ellipses, rows: Integers, psf: Psf, diameter: float
) -> Columns:
    """Of the chosen rows. The others' pixels are left out, and blank pixels take the value of `filling`."""
    image = np.ascontiguousarray(np.where(np.isnan(patch.light), filling, patch.light), np.float32)
    variance = np.ascontiguousarray(patch.variance, np.float32)
    owned = footprints(sources.grown(OWN_SIGMAS), image.shape).exclusive()
    segments = np.zeros(image.shape, np.int32)
    segments[owned.y, owned.x] = owned.row + 1
    own = sources[rows]
    apart = {"segmap": segments, "seg_id": rows.astype(np.int32) + 1}
    # SEP refuses an angle that rounding has put on its limit.
    ellipse = own.x, own.y, own.a, own.b, own.theta.clip(-np.pi / 2 + 1e-6, np.pi / 2 - 1e-6)
    isophotal = _isophotal_sigmas(own, own.values_in(image).clip(1e-9) / np.sqrt(own.values_in(variance) + 1e-12), psf)
    first_moment = np.nan_to_num(sep.kron_radius(image, *ellipse, KRON_REACH * isophotal, **apart)[0])
    kron = np.clip(KRON_FACTOR * first_moment, SMALLEST_KRON * isophotal, 2 * KRON_REACH)
    auto, auto_error, auto_flags = sep.sum_ellipse(image, *ellipse, kron, var=variance, subpix=1, **apart)
    aper, aper_error, aper_flags = sep.sum_circle(image, own.x, own.y, diameter / 2, var=variance, subpix=0, **apart)
    radius, unknown = np.zeros(len(own)), np.flatnonzero(auto > 0)
    for reach in (np.minimum(kron, HALF_LIGHT_SIGMAS) * own.a, kron * own.a):  # The first is cheap, and holds most.
        place = (own.x[unknown], own.y[unknown], reach[unknown])
        each = apart | {"seg_id": apart["seg_id"][unknown]}
        radius[unknown] = sep.flux_radius(image, *place, 0.5, normflux=auto[unknown], subpix=3, **each)[0]
        unknown = unknown[radius[unknown] > 0.98 * reach[unknown]]

    flags = _flags(patch, sources, rows, kron) | Flag.APERTURE_INCOMPLETE * (
        (auto_flags | aper_flags) & sep.APER_TRUNC > 0
    )
    auto_error *= np.where(kron > SMALLEST_KRON * isophotal, KRON_JITTER, 1)
    columns = {"FLUX_APER": aper, "FLUXERR_APER": aper_error, "FLUX_AUTO": auto, "FLUXERR_AUTO": auto_error}
    columns |= {"KRON_RADIUS": kron, "FLUX_RADIUS": np.where(auto > 0, radius, np.nan), "FLAGS": flags.astype(np.int16)}
    return columns | _windowed(image, own)


def _isophotal_sigmas(sources: Ellipses, peaks: Floats, psf: Psf) -> Floats:
    """The Kron aperture rests on SExtractor's ellipse: that of the filtered light above its threshold."""
    blur = FILTER_VARIANCE / sources.size**2
    sigmas = psf.isophotal_sigmas(ISOPHOTE * (1 + blur) / peaks)
    return np.sqrt(sigmas**2 + blur * np.minimum(sigmas, 1) ** 2)


def _windowed(image: Floats, sources: Ellipses) -> Columns:
    """A window that has slid onto a neighbour gives way to the detector's centre."""
    x, y, _ = sep.winpos(image, sources.x, sources.y, sources.size, subpix=1)
    stayed = np.hypot(x - sources.x, y - sources.y) < sources.size
    return {"XWIN_IMAGE": np.where(stayed, x, sources.x), "YWIN_IMAGE": np.where(stayed, y, sources.y)}


def weighted_errors(patch: Patch, sources: Ellipses, noise_factor: float) -> Columns:
    """The S/N under each source's own Gaussian, and the errors of a centroid under it, along its axes."""
    inside = footprints(sources.grown(WINDOW_SIGMAS), patch.light.shape)
    light = inside.values_in(patch.light)
    weight = np.exp(-((WINDOW_SIGMAS * inside.radius) ** 2) / 2)
    weight, light = weight * ~np.isnan(light), np.nan_to_num(light)
    scatter = weight**2 * (inside.values_in(patch.variance) * noise_factor**2 + patch.per_light * light).clip(0)
    terms = weight * light, scatter, scatter * inside.u**2, scatter * inside.v**2
    signal, noise, along, across = map(inside.sums, terms)
    snr = signal / np.sqrt(noise + 1e-30)
    # A matched window follows only half of a shift, which doubles the error.
    errors = 2 * WINDOW_SIGMAS * np.sqrt([along, across]) / np.maximum(signal, np.sqrt(noise) + 1e-30)
    return {"SNR_WIN": snr, "ERRAWIN_IMAGE": errors[0] * sources.a, "ERRBWIN_IMAGE": errors[1] * sources.b}


def _flags(patch: Patch, sources: Ellipses, rows: Integers, kron: Floats) -> Integers:
    own, every = sources[rows], np.arange(len(rows))
    holder, held, _ = points_inside(own.grown(kron + 1), sources.centres)
    flags = Flag.NEIGHBOURS * np.isin(every, holder[rows[holder] != held])
    holder, held, _ = points_inside(sources.grown(OWN_SIGMAS + 1), sources.centres)
    flags |= Flag.BLENDED * np.isin(rows, [holder[holder != held], held[holder != held]])
    flags |= Flag.TRUNCATED * ~own.on_frame(patch.light.shape, -OWN_SIGMAS * own.a)
    blank = np.isnan(patch.light)
    for flag, mask, sigmas in (
        (Flag.SATURATED, patch.saturated, OWN_SIGMAS),
        (Flag.NEIGHBOURS | Flag.APERTURE_INCOMPLETE, blank, kron),
    ):
        if mask.any():
            inside = footprints(own.grown(sigmas), mask.shape)
            flags |= flag * (inside.sums(inside.values_in(mask)) > 0)
    return flags
