"""Nova's napari plugin. In napari's console, `nova_napari.catalog()` gives the sources of the image on show."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from astropy.table import Table


# The quotes let `inspect.signature` work, although the class is imported only when it is needed.
def catalog() -> "Table":  # noqa: UP037
    """Return the catalogue of the image that the Nova panel shows, with the user's labels applied.

    The window goes on working while the sources are measured.

    Returns
    -------
    astropy.table.Table
        A row for each source, with the columns of an exported catalogue.

    Raises
    ------
    NovaError
        If no panel shows an image.
    """
    from nova_napari.console import measured_table
    from nova_napari.dock import current_panel

    return measured_table(current_panel().controller)
