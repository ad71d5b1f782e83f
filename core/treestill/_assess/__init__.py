"""How far a tree can be trusted: its report, evaluations, diffs, gates and bundles."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
