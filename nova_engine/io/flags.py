"""What the bits of a mask plane mean, from its header or from the conventions of its instrument."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from nova_engine.geometry.ellipses import Mask
from nova_engine.io.hdus import number_card, text_card

Bits = NDArray[np.integer[Any]]
_ALL = -1

_FAULT_NAMES = re.compile(
    r"BAD.*|CR|COSMIC.*|NO_?DATA|UNMASKEDNAN|DO_NOT_USE|DEAD"  # LSST
    r"|TRANSIENT|SUR_ERROR|NONFUNC|MISSING_DATA|HOT|COLD|NONLINEAR|OUTLIER"  # SPHEREx
)
_SATURATION_NAMES = re.compile(r"SAT|SATURATED|OVERFLOW")
_WITH_SATURATION_NAMES = re.compile(r"TRANSIENT|SUR_ERROR|NONLINEAR")


@dataclass(frozen=True)
class Convention:
    """The meaning of a mask's bits.

    Attributes
    ----------
    faults
        The bits that rule a pixel out.
    saturation
        The bits that mark a saturated pixel, which is kept.
    with_saturation
        Those of `faults` that the pipeline also sets on a pixel that is merely saturated.
    """

    faults: int
    saturation: int = 0
    with_saturation: int = 0


_HUBBLE_CCD = Convention(~64, 256 | 2048)  # 64 is a warm pixel, and 2048 saturation of the converter.
_CONVENTIONS = {
    "ACS": _HUBBLE_CCD,
    "WFC3": _HUBBLE_CCD,
    # A blob in the flat field, signal in the zeroth read, and a cosmic ray that the fit of the ramp has left out.
    "WFC3/IR": Convention(~(64 | 512 | 2048 | 8192), 256),
    "WFPC2": Convention(~(512 | 1024), 8),  # Both are warm pixels.
    "STIS": Convention(_ALL, 256),
    "NICMOS": Convention(~(1024 | 2048), 64),  # Both mark sources.
    "JWST": Convention(1, 2),  # DO_NOT_USE and SATURATED.
    "ROMAN": Convention(1, 2),
    "EUCLID/VIS": Convention(1, 8, with_saturation=1),  # INVALID sums up the faults.
    "EUCLID/NISP": Convention(1, 1024, with_saturation=1),
    # Bits 1 and 11 mark sources, and bits 5, 6 and 12 the ghosts and halos of bright stars, which lie over others.
    "ZTF": Convention(~(1 << 1 | 1 << 5 | 1 << 6 | 1 << 11 | 1 << 12), 1 << 8),
    "DECAM": Convention(_ALL, 2 | 64, with_saturation=4),  # Saturated pixels and bleed trails are interpolated too.
}
_DECAM_CODES = 10
"""Since version 3.5, NOIRLab's pipeline writes codes below this in place of bits."""
_DECAM_SATURATED_CODE = 3


def flagged_pixels(
    values: NDArray[Any], own: fits.Header, image: fits.Header, file_name: str
) -> tuple[Bits, Mask | None]:
    """Interpret a mask plane. Any flag is a fault, unless the header or the instrument's convention says otherwise.

    Parameters
    ----------
    values
        The mask's pixels.
    own, image
        The headers of the mask and of its image.
    file_name
        The name of the mask's file.

    Returns
    -------
    faults : numpy.ndarray
        For each pixel, those of its bits that rule it out.
    saturated : numpy.ndarray or None
        Which pixels are saturated, if the mask says so.
    """
    flags = _as_bits(values)
    convention = named_convention(own) or named_convention(image)
    if convention is None:
        instrument = _instrument(own, image, file_name)
        if instrument == "DECAM" and flags.max() < _DECAM_CODES:
            saturated = flags == _DECAM_SATURATED_CODE
            return ((flags != 0) & ~saturated).view(np.uint8), saturated
        convention = _CONVENTIONS.get(instrument, Convention(_ALL))
    width = int(np.iinfo(flags.dtype).max)
    faults = flags & (convention.faults & ~convention.saturation & width)
    if not convention.saturation:
        return faults, None
    saturated = flags & (convention.saturation & width) != 0
    faults[saturated] &= ~convention.with_saturation & width
    return faults, saturated


def named_convention(header: fits.Header) -> Convention | None:
    """Read the bits' names, from `MP_NAME = bit` cards or from pairs of `MSKNnnnn` and `MSKMnnnn` cards."""
    masks: dict[str, int] = {}
    for key in map(str.upper, header):
        if key.startswith("MP_") and (bit := number_card(header, key)) is not None and 0 <= bit < 64:
            masks[key.removeprefix("MP_")] = 1 << int(bit)
        elif numbered := re.fullmatch(r"MSKN(\d+)", key):
            # Some releases number the cards from 0 and some from 1, so MSKM is what counts.
            mask = number_card(header, f"MSKM{numbered[1]}")
            masks[text_card(header, key)] = 1 << int(numbered[1]) if mask is None else int(mask)
    if not masks:
        return None
    patterns = _FAULT_NAMES, _SATURATION_NAMES, _WITH_SATURATION_NAMES
    return Convention(*(sum({mask for name, mask in masks.items() if kind.fullmatch(name)}) for kind in patterns))


def _instrument(own: fits.Header, image: fits.Header, file_name: str) -> str:
    """Name the entry of `_CONVENTIONS` that a mask follows."""
    telescope, instrument, detector = (
        text_card(image, key) or text_card(own, key) for key in ("TELESCOP", "INSTRUME", "DETECTOR")
    )
    if instrument.startswith("ZTF") or "_mskimg." in file_name:
        return "ZTF"
    if re.search(r"_(c1|q0)[mf]\.", file_name):
        return "WFPC2"
    if telescope == "EUCLID":
        return "EUCLID/VIS" if instrument.startswith("VIS") else "EUCLID/NISP"
    if instrument == "WFC3" and detector == "IR":
        return "WFC3/IR"
    if instrument in _CONVENTIONS:
        return instrument
    return "ACS" if telescope == "HST" else telescope


def _as_bits(values: NDArray[Any]) -> Bits:
    """Return unsigned integers. A mask of floats has a flag wherever it is not zero."""
    if values.dtype.kind == "f":
        return np.ceil(np.abs(np.nan_to_num(values, nan=1, posinf=1, neginf=1)).clip(max=2.0**62)).astype(np.uint64)
    return values.astype(f"u{values.dtype.itemsize}", copy=False)
