"""What the residual of the fit shows round each detection and over the frame: defects, lines and odd noise."""

import numpy as np
from astropy.stats import mad_std

from nova_engine.detection.residuals import Residual
from nova_engine.geometry.cutting import cut_out
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.parallel import in_threads

_RING_SIGMAS, _RING_POINTS = 3.5, 12
_BESIDE = 2 * np.column_stack([np.cos(np.arange(8) * np.pi / 4), np.sin(np.arange(8) * np.pi / 4)])
"""Eight points on a circle of two sigmas."""
_AT_ONCE = 5000
"""The pixels round this many sources fit in the processor's cache."""
_HOT_SIGMAS, _TAIL_SIGMAS = 4.5, 3.0
"""How far a hot pixel stands above its neighbours, and where the tails of the filtered residual begin."""
_BOX_SIGMAS = 7
"""The side, in the PSF's sigmas, of the boxes in which the noise of a wide source is measured."""
_SAMPLE = 400_000
"""About this many pixels are examined, in strips that are spread over the frame."""


def local_evidence(seen: Ellipses, residual: Residual, snr_image: Floats) -> dict[str, Floats]:
    """Describe the residual's pixels under each source, and the filtered residual on rings round it."""
    batches = np.array_split(np.arange(len(seen)), len(seen) // _AT_ONCE + 1)
    parts = list(in_threads(lambda rows: _local(seen[rows], residual, snr_image), batches))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _local(seen: Ellipses, residual: Residual, snr_image: Floats) -> dict[str, Floats]:
    stamps = cut_out(residual.pixels, seen, 2)
    is_masked, stamps = np.isnan(stamps) & ~np.isnan(cut_out(snr_image, seen, 2)), np.nan_to_num(stamps)
    core, across, down = stamps[:, 1:-1, 1:-1], np.diff(stamps, 2, 2)[:, 1:-1], np.diff(stamps, 2, 1)[..., 1:-1]
    roughness = np.sort(np.log(np.mean(np.square([across, down]), axis=(2, 3)) / 6 + 0.05), axis=0)
    points = Ellipses.circles(seen.grown(_RING_SIGMAS).outlines(_RING_POINTS)[:, :-1].reshape(-1, 2))
    is_blank = np.isnan(points.values_in(residual.pixels)) | ~points.on_frame(residual.pixels.shape)
    ring = np.arcsinh(residual.snr_at(points) / 2).reshape(-1, _RING_POINTS)
    beside = [residual.snr_at(seen.shifted(*step * seen.size)) for step in _BESIDE[..., None]]
    return {
        "left_over": np.arcsinh(residual.snr_at(seen)),
        "left_beside": np.arcsinh(np.std(beside, axis=0)),
        "masked_core": np.sqrt(is_masked[:, 1:-1, 1:-1].mean((1, 2))),
        "masked_near": np.sqrt(is_masked.mean((1, 2))),
        "highest_pixel": np.arcsinh(core.max((1, 2)) / 2),
        "lowest_pixel": np.arcsinh(core.min((1, 2)) / 2),
        "smoother_axis": roughness[0],
        "rougher_axis": roughness[1],
        "ring_highest": ring.max(1),
        "ring_lowest": ring.min(1),
        "ring_median": np.median(ring, axis=1),
        "ring_line": ring.reshape(-1, 2, _RING_POINTS // 2).min(1).max(1),
        "ring_blank": is_blank.reshape(-1, _RING_POINTS).mean(1),
    }


def noise_evidence(residual: Residual, snr_image: Floats, star_sigma: float) -> dict[str, float]:
    """Return the logs of the ways in which a frame's residual differs from white, Gaussian noise."""
    box = int(np.clip(_BOX_SIGMAS * star_sigma, 2, min(residual.snr.shape)))
    rows, columns = (side // box for side in residual.snr.shape)
    pixels, snr, unfitted = (
        image[: rows * box, : columns * box].reshape(rows, box, -1)[:: image.size // _SAMPLE + 1]
        for image in (residual.pixels, residual.snr, snr_image)
    )
    known = ~np.isnan(pixels)
    beside = np.max([pixels[:, 1:-1, :-2], pixels[:, 1:-1, 2:], pixels[:, :-2, 1:-1], pixels[:, 2:, 1:-1]], axis=0)
    hot = np.sum(pixels[:, 1:-1, 1:-1] - beside > _HOT_SIGMAS) + np.sum(~known & ~np.isnan(unfitted))
    counts = hot, np.sum(snr > _TAIL_SIGMAS), np.sum(snr < -_TAIL_SIGMAS)
    shares = np.log(np.array(counts) / (known.sum() + 1) + (3e-5, 3e-4, 3e-4))
    sums = np.nan_to_num(pixels).reshape(len(pixels), box, columns, box).sum((1, 3))
    wide = mad_std(sums[sums != 0]) / (box * residual.correlation) if sums.any() else 1.0
    names = "hot_pixels", "high_tail", "low_tail", "wide_correlation"
    return dict(zip(names, (*shares, np.log(np.clip(wide, 0.2, 5))), strict=True))
