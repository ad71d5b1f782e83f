"""Reads tables and single rows into the columns and types that a model needs.

The names in `__init__.pyi` load on first use, so that reading a request imports no file reader.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
