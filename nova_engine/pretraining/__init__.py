"""Training on simulated fields, which is how the bundled model is made."""
