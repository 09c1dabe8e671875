"""Catalogue tables and their files."""
