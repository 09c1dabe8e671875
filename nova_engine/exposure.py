"""A frame together with what is measured on it before anything is detected."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from nova_engine.background.arrays import Arrays
from nova_engine.background.gain import gain_card, sky_objection, stars_objection
from nova_engine.background.saturation import find_saturation, sample_of, saturation_card
from nova_engine.background.sky import Sky, measure_sky
from nova_engine.geometry.ellipses import Floats, Mask
from nova_engine.io.frame import IN_MEMORY, Frame

if TYPE_CHECKING:
    from nova_engine.psf.measure import PsfMeasurement
    from nova_engine.psf.table import Psf


@dataclass(frozen=True, eq=False)
class Exposure:
    """A frame with its sky, noise, saturation level, PSF and gain. Each is measured when it is first asked for.

    Parameters
    ----------
    frame : Frame
        The image.
    given_psf : Psf, optional
        The PSF to use in place of the measured one.
    given_gain : float, optional
        Electrons to a unit of the pixels. Unlike the header's, it is not checked against the noise.
    given_saturation : float, optional
        The level at and above which a pixel is saturated, in the pixels' unit.
    """

    frame: Frame
    given_psf: Psf | None = None
    given_gain: float | None = None
    given_saturation: float | None = None

    @classmethod
    def of_pixels(cls, pixels: Floats) -> Self:
        """Make an exposure of bare pixels, in which NaN marks the blank ones."""
        return cls(Frame(IN_MEMORY, 0, pixels))

    @property
    def pixels(self) -> Floats:
        """The frame's pixels, with NaN where a mask rules one out."""
        return self.frame.good_pixels

    @cached_property
    def sky(self) -> Sky:
        """The sky's level and noise."""
        return measure_sky(self.pixels)

    @property
    def snr_image(self) -> Floats:
        """The pixels less the sky, in units of its noise, with NaN where blank."""
        return self.sky.snr_image

    @property
    def psf(self) -> Psf:
        """The user's PSF, or else the one measured on the frame's stars."""
        return self.given_psf or self._stars.psf

    @property
    def saturation(self) -> float | None:
        """The level at and above which a pixel is saturated, or None if none is known."""
        return self._saturation[0]

    @cached_property
    def saturated(self) -> Mask | None:
        """The saturated pixels, by their level or the file's own flags, or None if there are none."""
        high = None if self.saturation is None else self.pixels >= self.saturation
        return self.frame.with_flags(saturated=high).saturated

    @property
    def gain(self) -> float | None:
        """Electrons to a unit of the pixels: the user's, or the header's if the noise allows it, or else None."""
        return self._gain[0]

    @property
    def notices(self) -> tuple[str, ...]:
        """What the user should know about these measurements, in whole sentences."""
        notices = [self._saturation[1], self._gain[1]]
        if not self.sky.unit:
            notices.append("It is blank, constant or under 3 px wide, so no source can be found on it.")
        elif not self.given_psf and not self.psf.stars:
            notices.append(f"No star was found to measure the PSF on, so a FWHM of {self.psf.fwhm:.1f} px is assumed.")
        return tuple(f"{self.frame.title}: {notice}" for notice in notices if notice)

    def with_pixels(self, pixels: Floats) -> Self:
        """Return the exposure with other pixels of the same shape and unit. Only its sky is measured again."""
        return self._for_frame(replace(self.frame, pixels=pixels, unconverted=None), self.psf)

    def cutout(self, part: tuple[slice, slice], psf: Psf | None = None) -> Self:
        """Return a part, given as (rows, columns), with the frame's gain and saturation.

        Unless it is given a PSF, it has the one at its middle.
        """
        frame = self.frame
        bad, saturated = (None if mask is None else mask[part] for mask in (frame.bad, frame.saturated))
        variance = frame.variance and replace(frame.variance, values=frame.variance.values[part])
        cut = Frame(frame.path, frame.hdu, frame.pixels[part].copy(), bad=bad, saturated=saturated, variance=variance)
        y, x = (sum(span.indices(side)[:2]) / 2 for span, side in zip(part, frame.pixels.shape, strict=True))
        return self._for_frame(cut, psf or self.psf.constant_at(x, y))

    def measure_sky_in(self, arrays: Arrays) -> None:
        """Measure the sky on a device, unless it is known already."""
        if "sky" not in vars(self):
            sky = measure_sky(self.pixels, arrays)
            vars(self)["sky"] = replace(sky, snr_image=arrays.download(sky.snr_image))

    def _for_frame(self, frame: Frame, psf: Psf) -> Self:
        """Return an exposure of another frame with this gain and saturation level, even where those are None."""
        other = type(self)(frame, psf, self.gain, self.saturation)
        vars(other).update(_gain=(self.gain, None), _saturation=(self.saturation, None))
        return other

    @cached_property
    def _stars(self) -> PsfMeasurement:
        from nova_engine.psf.measure import measure_psf  # numba is slow to import.

        return measure_psf(self.snr_image, self.saturated)

    @cached_property
    def _saturation(self) -> tuple[float | None, str | None]:
        """The level, and a notice or None."""
        if self.given_saturation is not None:
            return self.given_saturation, None
        return find_saturation(self.pixels, self.sky.typical_noise, saturation_card(self.frame.header))

    @cached_property
    def _gain(self) -> tuple[float | None, str | None]:
        """The gain, and a notice or None."""
        if self.given_gain or (gain := gain_card(self.frame.header)) is None:
            return self.given_gain, None
        noise = self.sky.typical_noise
        objection = sky_objection(gain, sample_of(self.pixels), noise)
        if objection is None and self._stars.starlight.size:
            objection = stars_objection(gain, noise, self._stars.starlight, self._stars.residual)
        if objection is None:
            return gain, None
        return None, f"The header's gain of {gain:g} is not used, since {objection}. Errors leave out photon noise."
