"""Importing and exporting labels as tables and DS9 regions."""
