"""The views of an image that the network is given."""

from torch import Tensor
from torch.nn import functional

PLANES = 5


def input_planes(snr_image: Tensor) -> list[Tensor]:
    """Return five planes (batch, 1, height, width): two stretches, the pixels with data, and two bands of detail.

    One stretch keeps the noise linear, and the other the cores of bright stars. The bands are taken here, in single
    precision, because bfloat16 would round away a faint source on a bright one.
    """
    known = snr_image.nan_to_num(0)[:, None]
    faint = _asinh(known / 3)
    smooth = _blur(faint)
    smoother = functional.interpolate(_blur(_halved(smooth)), scale_factor=2, mode="bilinear")
    bands = (3 * functional.softsign(gain * band) for gain, band in ((2, faint - smooth), (4, smooth - smoother)))
    return [faint, _asinh(known / 100), (~snr_image.isnan()).float()[:, None], *bands]


def _asinh(values: Tensor) -> Tensor:
    """Compute asinh in operations that torch vectorises on a CPU."""
    magnitude = values.abs()
    return (magnitude * magnitude).add_(1).sqrt_().add_(magnitude).log_().mul_(values.sign())


def _blur(image: Tensor) -> Tensor:
    padded = functional.pad(image, (1, 1, 1, 1), mode="replicate")
    rows = (padded[..., :-2] + padded[..., 2:]).add_(padded[..., 1:-1], alpha=2)
    return (rows[..., :-2, :] + rows[..., 2:, :]).add_(rows[..., 1:-1, :], alpha=2).div_(16)


def _halved(image: Tensor) -> Tensor:
    rows = image[..., ::2, :] + image[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]).div_(4)
