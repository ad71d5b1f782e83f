"""Connects a model to a table, and asks it about rows.

The names in `__init__.pyi` load on first use, so that the process which runs a model imports only `child`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
