"""When the tree's fit to one part of the rows, a leaf or a group, is flagged as weak."""

import math

import numpy as np
from scipy.special import gammaln

from treestill._assess.metrics import Yardstick
from treestill._assess.rows import Scored
from treestill._assess.shapes import Metrics
from treestill._base.arrays import Floats, Indices, Mask
from treestill._base.wording import percent

LEAST_ROWS_TO_JUDGE = 10
_LEAST_AGREEMENT = 0.8
_LEAST_WITHIN_TOLERANCE = 0.5
_LARGEST_ERROR = 0.5
_ERROR_WORTH_COMPARING = 0.25
_MOST_TIMES_THE_WHOLE = 2.0
_ERROR_QUANTILES = (0.5, 0.9)


def weakness(part: Metrics, whole: Metrics, yardstick: Yardstick, rows: str) -> str | None:
    """Return why a part is weak, or None. `rows` names what both were measured on, such as "held-out rows".

    A part's own R² is no guide: where the black box hardly varies, a close fit can have a negative one.
    """
    if part["n"] < LEAST_ROWS_TO_JUDGE:
        return None
    on = f"On its {part['n']:,} {rows}"
    agreement, within = part.get("agreement"), part.get("within_tolerance")
    if agreement is not None and agreement < _LEAST_AGREEMENT:
        return f"{on}, the tree gives the black box's label for only {percent(agreement, in_prose=True)}."
    error, overall = _relative_error(part, yardstick), _relative_error(whole, yardstick)
    if error > _LARGEST_ERROR:
        return f"{on}, the tree's RMSE is {error:.2f} times the black box's standard deviation over all rows."
    if within is not None and within < _LEAST_WITHIN_TOLERANCE:
        return f"{on}, the tree is within tolerance of the black box for only {percent(within, in_prose=True)}."
    if error > max(_ERROR_WORTH_COMPARING, _MOST_TIMES_THE_WHOLE * overall) and overall:
        return f"{on}, the tree's RMSE is {error / overall:.1f} times its RMSE over all rows."
    return None


def _relative_error(metrics: Metrics, yardstick: Yardstick) -> float:
    """Return the RMSE in standard deviations of the black box on all fitting rows."""
    if "by_output" in metrics:
        pairs = zip(metrics["by_output"], yardstick.spread, strict=True)
        return max((output["rmse"] / spread for output, spread in pairs if spread), default=0.0)
    spread = math.hypot(*yardstick.spread) / math.sqrt(len(yardstick.spread))
    return (metrics["rmse"] or 0.0) / spread if spread else 0.0


def chance_of_faring_so_badly(yardstick: Yardstick, scored: Scored, rows: Indices) -> float:
    """Return a p-value: at most how often as many rows, picked at random, are fitted as badly as these.

    It looks at disagreements, at the largest errors, and at errors above the median, and allows for looking thrice.
    """
    truth, tree = scored.rows.outputs, yardstick.tree
    errors = np.abs(scored.outputs - truth)
    if yardstick.tolerance is None:
        disagrees = tree.class_indices(truth) != tree.class_indices(scored.outputs)
    else:
        disagrees = (errors > yardstick.tolerance).any(axis=1)
        errors = errors / [spread or np.inf for spread in yardstick.spread]
    worst = errors.max(axis=1)
    signs = [disagrees, *(worst > np.quantile(worst, share) for share in _ERROR_QUANTILES)]
    return len(signs) * min(_chance_of_so_many(sign, rows) for sign in signs)


def _chance_of_so_many(marked: Mask, rows: Indices) -> float:
    """Fisher's exact test, one-sided."""
    total, marks = len(marked), int(marked.sum())
    found = np.arange(marked[rows].sum(), min(marks, len(rows)) + 1)

    def log_ways(of: int, chosen: Indices | int) -> Floats:
        return gammaln(of + 1) - gammaln(chosen + 1) - gammaln(of - chosen + 1)

    ways = log_ways(marks, found) + log_ways(total - marks, len(rows) - found)
    return float(np.exp(ways - log_ways(total, len(rows))).sum())
