"""The frozen tree: its format, prediction and explanation. Nothing here knows how a tree was grown."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
