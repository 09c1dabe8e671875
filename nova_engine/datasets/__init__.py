"""Labelled training sets, laid out as LAMOST-DET is."""
