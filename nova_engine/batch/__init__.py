"""Making catalogues for many files, on one machine or on a Dask cluster."""
