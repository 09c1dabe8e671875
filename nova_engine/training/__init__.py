"""Pretraining on simulations, and Nova Teacher on sparse labels."""
