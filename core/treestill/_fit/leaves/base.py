"""What a strategy needs from a leaf model."""

from typing import Protocol

from treestill._base.arrays import Indices
from treestill._base.config import Config
from treestill._fit.growth.design import Design
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit


class LeafModel(Protocol):
    def design(self, sample: Sample, rows: Indices) -> Design:
        """Return the node's own basis. Splits are searched on it, unpenalised."""

    def fit(self, design: Design) -> LeafFit:
        """Fit the real model on that basis."""


def term_budget(config: Config) -> int | None:
    """Return the most terms that one leaf may have."""
    return min((limit for limit in (config.max_terms, config.max_df) if limit is not None), default=None)
