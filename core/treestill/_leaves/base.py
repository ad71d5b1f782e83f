"""What a strategy needs from a leaf model."""

from typing import Protocol

from treestill._arrays import Indices
from treestill._growth.design import Design
from treestill._growth.sample import Sample
from treestill._growth.terms import LeafFit


class LeafModel(Protocol):
    def design(self, sample: Sample, rows: Indices) -> Design:
        """Return the node's own basis. Splits are searched on it, unpenalised."""

    def fit(self, design: Design) -> LeafFit:
        """Fit the real model on that basis."""
