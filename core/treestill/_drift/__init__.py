"""A version on new rows: whether they have drifted, and how well the tree fits them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
