"""SEP's candidates as a table."""

from astropy.table import Table

from nova_engine.candidates import find_candidates
from nova_engine.catalog.table import catalog_table
from nova_engine.imaging.fits import ImageSource, as_frame


def sep_candidates(image: ImageSource, hdu: int | str | None = None) -> Table:
    """The candidates that the panel shows. Their axes are SEP's isophotal ones, and they have no score."""
    frame = as_frame(image, hdu)
    table = catalog_table(frame, find_candidates(frame.pixels))
    table.remove_column("SCORE")
    return table
