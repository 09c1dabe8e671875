"""Which sources are to be fitted as galaxies."""

import numpy as np

from nova_engine.geometry.ellipses import Floats, Mask
from nova_engine.geometry.matching import point_tree
from nova_engine.photometry.profiles import Profiles

_SMALLEST_SPREAD = 0.06
"""A source with a lower spread loses under 3% of its flux as a star, and no PSF is much more exact."""
_BLEND_SPREAD = 4.0
"""An unseen companion widens a star by up to this times the square of the number of sources in a star's area."""
_NEIGHBOURS = 12
"""The crowding is measured out to this many sources."""
_PRECISE, _TELLING = 0.04, 0.25
"""With an error below the first, a spread shows the PSF's error. Below the second, it tells a star from a galaxy."""
_GALAXY_SHARES, _SIGNIFICANCES = (0.05, 0.5), (3.0, 1.5)
"""The more of a field's sources are galaxies, the fewer errors a spread needs to make one of a faint source."""
_SEEN_WIDE = 1.0
"""A source that the detector has seen to be wide needs this many errors fewer."""
_FEWEST_STARS = 5


def wider_than_stars(places: Profiles, spread: Floats, error: Floats, star_area: float) -> Mask:
    """Return which sources have a spread that neither noise, an unseen companion nor the PSF's error explains."""
    # Nothing is narrower than a star, so the negative spreads of bright sources measure the PSF's error.
    narrow = -spread[(spread < 0) & (error < _PRECISE)]
    psf_error = 1.48 * np.median(narrow) if len(narrow) >= _FEWEST_STARS else 0.0
    excess = spread - max(_SMALLEST_SPREAD, 2.5 * psf_error)
    # Measuring the crowding is slow, so it is left out for the sources that cannot pass the tests below.
    wide = (excess > 0) & (spread > (min(_SIGNIFICANCES) - _SEEN_WIDE * places.is_galaxy) * error)
    distance = point_tree(places.centres).query(places.centres[wide], [_NEIGHBOURS + 1])[0][:, 0]
    crowding = _NEIGHBOURS * star_area / (np.pi * distance.clip(1) ** 2)
    wide[wide] = excess[wide] > _BLEND_SPREAD * crowding**2
    telling = error < _TELLING
    galaxies = (wide & telling & (spread > _SIGNIFICANCES[0] * error)).sum() / max(int(telling.sum()), 1)
    significance = np.interp(galaxies, _GALAXY_SHARES, _SIGNIFICANCES) - _SEEN_WIDE * places.is_galaxy
    return wide & (spread > significance * error)
