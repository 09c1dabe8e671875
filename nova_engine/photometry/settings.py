"""What a user can tell the photometry."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, field_validator

from nova_engine.settings import Settings

if TYPE_CHECKING:
    from nova_engine.exposure import Exposure
    from nova_engine.io.frame import Frame

LARGEST_APERTURE, MOST_APERTURES = 100, 10


class Photometry(Settings):
    """The settings of the photometry. Whatever is left out comes from the image's header or its pixels.

    Parameters
    ----------
    gain : float, optional
        Electrons to a unit of the pixels. It changes errors, and never a flux. Where no gain is known, the errors hold
        the sky's noise alone.
    zero_point : float, optional
        The magnitude of a flux of 1. Where none is known, the catalogue has no magnitudes.
    saturation : float, optional
        The level at and above which a pixel is saturated, in the unit of the pixels.
    aperture : float or sequence of float
        The diameter of the circle for FLUX_APER, in pixels. Any further diameters give FLUX_APER_1, FLUX_APER_2 and
        so on.
    psf : path, optional
        A FITS image of the PSF, to use in place of the one that is measured on the frame's stars.
    psf_oversampling : int, optional
        The number of the PSF image's samples to one pixel of the frame. By default its header says, or it is 1.
    """

    gain: float | None = Field(default=None, gt=0, title="Gain", description="Electrons to a unit of the pixels")
    zero_point: float | None = Field(default=None, title="Zero point", description="The magnitude of a flux of 1")
    saturation: float | None = Field(
        default=None, title="Saturation", description="The level at which pixels saturate, in their own unit"
    )
    aperture: float | tuple[float, ...] = Field(
        default=5.0, title="Aperture", description="The diameter for FLUX_APER in pixels, or several, such as 5, 10"
    )
    psf: Path | None = Field(default=None, title="PSF", description="A FITS image of the PSF")
    psf_oversampling: int | None = Field(
        default=None, ge=1, le=32, title="PSF sampling", description="Samples of that image to a pixel"
    )

    @field_validator("aperture", mode="before")
    @classmethod
    def _checked_diameters(cls, value: Any) -> float | tuple[float, ...]:
        parts: Any = value.replace(",", " ").split() if isinstance(value, str) else value
        try:
            diameters = tuple(float(part) for part in (parts if hasattr(parts, "__len__") else [value]))
        except TypeError, ValueError:
            diameters = ()
        if not 0 < len(diameters) <= MOST_APERTURES or not all(0 < each <= LARGEST_APERTURE for each in diameters):
            raise ValueError(f"give up to {MOST_APERTURES} diameters, each above 0 and at most {LARGEST_APERTURE}")
        return diameters[0] if len(diameters) == 1 else diameters

    @field_validator("psf")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        """A project or a cluster's worker reads the file from another folder."""
        return path and path.absolute()

    @property
    def diameters(self) -> tuple[float, ...]:
        """The apertures' diameters, in pixels."""
        return self.aperture if isinstance(self.aperture, tuple) else (self.aperture,)

    def exposure_of(self, frame: Frame, psf: object = None) -> Exposure:
        """Return a frame as an exposure with this gain, saturation and PSF. `psf` takes the place of the file."""
        from nova_engine.exposure import Exposure

        given: Any = self.psf if psf is None else psf
        if given is not None:
            from nova_engine.psf.given import as_psf  # numba is slow to import.

            given = as_psf(given, self.psf_oversampling)
        return Exposure(frame, given_psf=given, given_gain=self.gain, given_saturation=self.saturation)

    def zero_point_of(self, frame: Frame) -> float | None:
        """Return the zero point that was given, or else the frame's own, or None."""
        from nova_engine.photometry.calibration import zero_point

        return zero_point(frame) if self.zero_point is None else self.zero_point
