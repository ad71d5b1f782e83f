"""A model as a black box: an ONNX file in a child process, a callable, or scores in a table."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
