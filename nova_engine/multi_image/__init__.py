"""Measuring one list of sources on many images of one sky: colours, light curves and reference catalogues."""
