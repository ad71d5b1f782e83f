"""The black box's Shapley values for a row, and the counterfactuals that would change its answer."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
