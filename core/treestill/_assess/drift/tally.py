"""Counts that can be added up and stored, whatever they count."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from treestill._base.arrays import Indices

_STORED = np.dtype("<u4")


@dataclass(frozen=True)
class Tally:
    """The `cells` that occur, each once, and their `counts`."""

    cells: Indices
    counts: Indices

    @classmethod
    def of(cls, cells: Indices) -> Self:
        return cls(*np.unique(cells, return_counts=True))

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        listed = [*parts, cls(np.arange(0), np.arange(0))]
        cells, places = np.unique(np.concatenate([part.cells for part in listed]), return_inverse=True)
        return cls(cells, np.bincount(places, np.concatenate([part.counts for part in listed])).astype(np.int64))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(*np.frombuffer(content, _STORED).astype(np.int64).reshape(2, -1))

    def to_bytes(self) -> bytes:
        return np.array([self.cells, self.counts], _STORED).tobytes()
