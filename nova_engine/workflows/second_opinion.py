"""SEP's candidates as a table."""

from astropy.table import Table

from nova_engine.candidates import SEP_PRESETS, SepSettings, find_candidates
from nova_engine.catalog.table import catalog_table
from nova_engine.imaging.files import Hdu, ImageSource, as_frames


def sep_candidates(
    image: ImageSource, hdu: Hdu = None, plane: int | None = None, settings: SepSettings = SEP_PRESETS["SExtractor"]
) -> Table:
    """The candidates that the panel shows. Their axes are SEP's isophotal ones, and they have no score."""
    frame = next(as_frames(image, hdu, plane))
    table = catalog_table(frame, find_candidates(frame.good_pixels, settings))
    table.remove_column("SCORE")
    return table
