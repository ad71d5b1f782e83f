"""Treestill: small, readable trees distilled from black-box models.

The names listed in `__init__.pyi` are the public API. They load on first use, as those that each inner package
exports do, so that a process which only serves a stored tree, or only runs a model, does not import the compiler.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
