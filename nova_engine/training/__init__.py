"""The Nova Teacher trainer, its data sets, and training from random weights."""
