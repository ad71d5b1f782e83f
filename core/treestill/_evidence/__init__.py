"""Proof of origin: the journal's Merkle tree, its signatures, and checking them with no server."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
