"""How a frame's pixels become shades of grey."""

from typing import Any, Literal

import numpy as np

from nova_engine.display.quadrants import Quadrant
from nova_engine.display.zscale import exposed_part, zscale
from nova_engine.geometry.ellipses import Floats
from nova_engine.io.frame import Frame
from nova_engine.settings import Settings

LARGEST_TEXTURE = 4096
"""A larger frame is drawn from thinned copies, of which napari sends only the part in view to the screen."""


class Display(Settings):
    stretch: Literal["zscale", "asinh", "log"] = "zscale"
    inverted: bool = False
    per_quadrant: bool = True
    """Whether a quadrant has limits of its own."""

    def layer_data(self, frame: Frame, quadrant: Quadrant) -> tuple[Floats | list[Floats], dict[str, Any]]:
        """The pixels of a napari layer, and its style."""
        shape = frame.pixels.shape
        pixels = frame.pixels[quadrant.slices(shape)]
        low, high = zscale(
            frame.pixels[exposed_part(frame, (quadrant if self.per_quadrant else Quadrant.WHOLE).slices(shape))]
        )
        # A graphics card has single precision, in which a large pedestal would swallow the noise.
        if self.stretch != "zscale" or high - low < 1e-4 * abs(high):
            pixels, low, high = self._stretched(pixels, low, high)
        levels = [pixels]
        while max(levels[-1].shape) > (LARGEST_TEXTURE if len(levels) == 1 else 1024) and min(levels[-1].shape) > 2:
            levels.append(levels[-1][::2, ::2])
        style = {"contrast_limits": (low, high), "colormap": "gray_r" if self.inverted else "gray"}
        return levels if len(levels) > 1 else pixels, style

    def _stretched(self, pixels: Floats, low: float, high: float) -> tuple[Floats, float, float]:
        """Both are close to linear over zscale's range, and reach to the brightest sources."""
        scaled = ((pixels - low) / (high - low)).astype(np.float32, copy=False)
        if self.stretch == "zscale":
            return scaled, 0, 1
        scaled = np.arcsinh(2 * scaled) if self.stretch == "asinh" else np.log1p(10 * scaled.clip(0))
        sample = scaled[:: max(1, len(scaled) // 1024), :: max(1, scaled.shape[1] // 1024)]
        return scaled, 0, float(np.quantile(np.append(sample[np.isfinite(sample)], 0), 0.9998).clip(2.5))
