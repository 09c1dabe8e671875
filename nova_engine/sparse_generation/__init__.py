"""Sparse Generation: one ellipse for each click, from the detector's dense proposals."""
