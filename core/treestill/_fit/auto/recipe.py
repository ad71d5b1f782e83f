"""The ingredients of `auto` that no config key names. The report's refits and the benchmarks vary them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    search_effort: float = 1.0  # of separate leaves; 0 keeps the first, greedy tree
    search_rows: int = 14_000  # for up to 8 leaves, and more in proportion
    exchanges_terms: bool = True
    fits_probabilities: bool = True  # otherwise a classifier's weighted log-odds
    refines: bool = True  # thresholds and knots, on all rows; without it, a scorecard is also searched in haste
    avoids_stand_ins: bool = True
