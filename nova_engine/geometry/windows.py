"""Square cut-outs of a frame, mirrored or turned, that carry pixels and ellipses alike."""

from dataclasses import dataclass

import numpy as np

from nova_engine.geometry.ellipses import Ellipses, Floats


@dataclass(frozen=True)
class Window:
    """`left` and `bottom` may lie off the frame. Bits 1, 2 and 4 of `turn` mirror x, mirror y, and then swap them."""

    left: int
    bottom: int
    side: int
    turn: int = 0

    def pixels(self, image: Floats) -> Floats:
        """Return a copy of the cutout, which is NaN beyond the frame."""
        x, y = max(self.left, 0), max(self.bottom, 0)
        part = image[y : max(self.bottom + self.side, 0), x : max(self.left + self.side, 0)]
        cut = np.full((self.side, self.side), np.nan, np.float32)
        cut[y - self.bottom :, x - self.left :][: part.shape[0], : part.shape[1]] = part
        return np.ascontiguousarray(self._turned(cut))

    def view(self, planes: Floats) -> Floats:
        """Return the cutout of the last two axes without copying. The window must lie wholly on them."""
        return self._turned(planes[..., self.bottom : self.bottom + self.side, self.left : self.left + self.side])

    def _turned(self, cut: Floats) -> Floats:
        cut = cut[..., :: -1 if self.turn & 2 else 1, :: -1 if self.turn & 1 else 1]
        return cut.swapaxes(-1, -2) if self.turn & 4 else cut

    def ellipses(self, ellipses: Ellipses) -> Ellipses:
        """Return the ellipses that reach into the cutout, in its coordinates."""
        moved = ellipses.shifted(-self.left, -self.bottom)
        x, y, a, b, theta = moved[moved.on_frame((self.side, self.side), 2 * moved.a + 1)].columns
        if self.turn & 1:
            x, theta = self.side - 1 - x, -theta
        if self.turn & 2:
            y, theta = self.side - 1 - y, -theta
        if self.turn & 4:
            x, y, theta = y, x, np.pi / 2 - theta
        return Ellipses.of(x, y, a, b, theta)
