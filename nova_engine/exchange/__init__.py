"""Labels to and from other programs' files."""
