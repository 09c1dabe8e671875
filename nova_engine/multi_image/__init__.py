"""Measuring one list of sources on many images, for colours and light curves."""
