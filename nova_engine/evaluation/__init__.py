"""Measuring how well a model does, on labelled images or on injected stars."""
