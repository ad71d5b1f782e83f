"""A black box's outputs beside the true outcomes, and how far chance alone could part them on some of the rows."""

import numpy as np
import pandas as pd
from scipy.special import gammaincinv, ndtri

from treestill._base.arrays import Floats, Indices
from treestill._report.truth_shapes import Balance

_DECILES, _TAIL = 10, 0.025
# With very many rows, or outcomes that are all but free of noise, a gap of no account would be significant.
_LEAST_GAP_IN_DEVIATIONS = 0.01
NO_RATIO = "A ratio needs outcomes that are never negative, and a positive expectation."


class Outcomes:
    """`actual` and `expected` are per unit of exposure. `originals` gives the row that each is a copy of."""

    def __init__(self, actual: Floats, expected: Floats, weight: Floats, exposure: Floats, originals: Indices) -> None:
        self.actual, self.expected, self.originals = actual, expected, originals
        self.weights = weight * exposure
        self.errors = self.weights * (actual - expected)
        self._is_signed = bool(actual.min() < 0)
        self._least_gap = _LEAST_GAP_IN_DEVIATIONS * float(actual.std())
        # Equal outputs share a decile, so there may be fewer than ten.
        self.deciles = (pd.Series(expected).rank(method="min").to_numpy().astype(np.intp) - 1) * _DECILES // len(actual)
        # A row's noise is judged from those with like outputs. Where a rare outcome has not yet occurred their
        # errors are all small, so each decile is given one large error more.
        squares = exposure * (actual - expected) ** 2
        large = float((squares**2).sum() / (squares.sum() or 1.0))
        sizes = np.bincount(self.deciles).clip(min=1)
        at_an_end = np.bincount(self.deciles, (actual == actual.min()) | (actual == actual.max())) / sizes
        by_decile = (np.bincount(self.deciles, squares) + large * at_an_end) / sizes
        self.noise = weight**2 * exposure * by_decile[self.deciles]

    def balance(self, rows: Indices, tail: float = _TAIL) -> Balance:
        """Compare the means of these rows. Each interval leaves out `tail` at either end."""
        weights, actuals, expecteds = self.weights[rows], self.actual[rows], self.expected[rows]
        total = weights.sum()
        actual, expected = float(weights @ actuals / total), float(weights @ expecteds / total)
        has_ratio = not self._is_signed and expected > 0
        rest = weights * (actuals - (expecteds * actual / expected if has_ratio else expecteds + actual - expected))
        seen = float((np.bincount(self.originals[rows], rest) ** 2).sum() / total**2)
        usual = float(self.noise[rows].sum() / total**2)
        if has_ratio and usual:
            # The total counts as so many events of equal size, which gives Poisson's exact interval for few of them.
            size = max(seen / (actual or 1.0), usual / expected)
            low = size * gammaincinv(actual / size, tail) if actual else 0.0
            ends = [float(low), float(size * gammaincinv(actual / size + 1, 1 - tail))]
        else:
            reach = float(-ndtri(tail) * np.sqrt(max(seen, usual)))
            ends = [actual - reach, actual + reach]
        return {
            "n": len(rows),
            "actual": actual,
            "expected": expected,
            "actual_over_expected": actual / expected if has_ratio else None,
            "intervals": {"actual": ends}
            | ({"actual_over_expected": [end / expected for end in ends]} if has_ratio else {}),
            "unavailable": {} if has_ratio else {"actual_over_expected": NO_RATIO},
        }

    def error_sign(self, rows: Indices, tail: float) -> int:
        """Return 1 if the outcomes are surely above the outputs, -1 if below, and otherwise 0."""
        found = self.balance(rows, tail)
        low, high = found["intervals"]["actual"]
        matters = abs(found["actual"] - found["expected"]) > self._least_gap
        return matters * ((low > found["expected"]) - (high < found["expected"]))

    def standard_score(self, rows: Indices) -> float:
        return float(self.errors[rows].sum() / (np.sqrt(self.noise[rows].sum()) or np.inf))


def balance_in_words(balance: Balance) -> str:
    rows = f"on {balance['n']:,} rows"
    if (ratio := balance["actual_over_expected"]) is None:
        low, high = balance["intervals"]["actual"]
        means = f"{balance['actual']:.4g} (95%: {low:.4g} to {high:.4g}) and the mean output {balance['expected']:.4g}"
        return f"the mean outcome is {means}, {rows}"
    low, high = balance["intervals"]["actual_over_expected"]
    return f"actual over expected is {ratio:.2f} (95%: {low:.2f} to {high:.2f}) {rows}"
