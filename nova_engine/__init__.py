"""Nova's engine: everything but the window. docs/python.md describes the names that are exported here."""

import lazy_loader

# Names load on first use, from the list in __init__.pyi, so that only work that needs torch pays for importing it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
