"""What photometry needs to be told. Whatever neither the user nor the header gives stays unknown."""

import math
import re
from typing import Self

from astropy.io import fits
from pydantic import Field

from nova_engine.io.hdus import card
from nova_engine.settings import Settings

# Where a camera writes both, GAIN is only its amplifier's setting.
# Zero points for one second, such as MAGZPT, are not read.
_CARDS = {
    "gain": ("EGAIN", "GAIN"),
    "zero_point": ("MAGZERO", "MAGZP", "PHOTZP"),
    "saturation": ("SATURATE", "SATLEVEL"),
}
_COUNTS, _ELECTRONS = re.compile(r"|adus?|dn|counts?|ct|data value"), re.compile(r"e-?|electrons?")


class Photometry(Settings):
    gain: float | None = Field(default=None, gt=0)
    """Electrons to a unit of the pixels. Without it, errors hold the sky's noise alone."""
    zero_point: float | None = None
    """The magnitude of a flux of 1. Without it, there are no magnitudes."""
    saturation: float | None = None
    aperture: float = Field(default=5.0, gt=0, le=100)
    """The diameter for FLUX_APER, in pixels."""

    def completed_from(self, header: fits.Header) -> Self:
        found = {}
        for name, cards in _CARDS.items():
            numbers = (value for key in cards if type(value := card(header, key)) in (int, float))
            found[name] = next((value for value in numbers if math.isfinite(value) and value > 0), None)
        unit = str(card(header, "BUNIT") or "").strip().lower()
        if not _COUNTS.fullmatch(unit):  # The detector's gain says nothing of pixels that have been scaled since.
            found["gain"] = 1.0 if _ELECTRONS.fullmatch(unit) else None
        return self.replace(**{name: value for name, value in found.items() if getattr(self, name) is None})
