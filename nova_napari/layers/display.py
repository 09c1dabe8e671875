"""The user's display settings, and the layer that they make of a frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from nova_engine.display.quadrants import Quadrant
from nova_engine.display.stretch import Curve, Stretch, smoothed
from nova_engine.display.zscale import zscale
from nova_engine.geometry.ellipses import Floats
from nova_engine.io.frame import Frame
from nova_engine.settings import Settings

LARGEST_TEXTURE, SMALLEST_LEVEL = 2048, 1024
"""A larger frame is drawn from thinned copies, of which napari sends only the part in view to the screen."""
_SPARSE = np.s_[::8, ::8]


@dataclass(frozen=True)
class Rendering:
    """Holds what napari needs to draw an image, and the stretch that leads back to its values."""

    data: Floats | list[Floats]
    """The layer's shades, at several scales for a large frame."""
    style: dict[str, Any]
    stretch: Stretch


class Display(Settings):
    """Says how pixel values are drawn. It changes no measurement."""

    stretch: Curve = Field(default="zscale", title="Stretch", description="asinh and log show bright cores too")
    smoothing: float = Field(
        default=0, ge=0, le=10, title="Smoothing (px)", description="The sigma of a Gaussian, for the display only"
    )
    inverted: bool = Field(default=False, title="Black stars on white")
    north_up: bool = Field(default=False, title="North up, east left", description="This needs a WCS")
    per_quadrant: bool = Field(default=True, title="A quadrant has its own limits")

    def render(self, frame: Frame, quadrant: Quadrant, pixels: Floats, like_frame: bool = False) -> Rendering:
        """Render a quadrant of `pixels`, which are the frame's own or an image of the same shape.

        With `like_frame` the limits are the frame's, which suits a model: it has no noise for zscale to measure.
        """
        pixels = smoothed(pixels, self.smoothing)
        sampled = (quadrant if self.per_quadrant else Quadrant.WHOLE).slices(pixels.shape)
        measured = (frame.pixels if like_frame else pixels)[sampled]
        low, high = zscale(measured, None if frame.bad is None else frame.bad[sampled])
        sky = float(np.nanmedian(frame.pixels[sampled][_SPARSE] - pixels[sampled][_SPARSE])) if like_frame else 0
        stretch = Stretch(self.stretch, low - sky, high - sky)
        levels = [stretch.shades(pixels[quadrant.slices(pixels.shape)])]
        if max(pixels.shape) > LARGEST_TEXTURE:  # Its quadrants too, since napari is slow to change a layer's kind.
            while min(levels[-1].shape) > 2 and (len(levels) == 1 or max(levels[-1].shape) > SMALLEST_LEVEL):
                levels.append(levels[-1][::2, ::2])
        style = {
            "contrast_limits": stretch.black_and_white(levels[0]),
            "colormap": "gray_r" if self.inverted else "gray",
        }
        return Rendering(levels if len(levels) > 1 else levels[0], style, stretch)
