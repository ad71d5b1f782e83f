"""What every layer shares: the config, errors, limits, array types and wording."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
