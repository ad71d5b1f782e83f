"""Fidelity leaf by leaf, when a leaf or a group is weak, and each leaf's split-conformal interval."""

import math

import numpy as np
from scipy.special import gammaln

from treestill._base.arrays import FLOAT_ROUNDING, Floats, Indices, Mask
from treestill._base.wording import percent
from treestill._report.metrics import Yardstick
from treestill._report.rows import Scored, members
from treestill._report.shapes import LEAST_ROWS_TO_JUDGE, LeafReport, Metrics
from treestill._tree.conditions import EVERY_ROW
from treestill._tree.frozen import FrozenTree

_LEAST_AGREEMENT = 0.8
_LEAST_WITHIN_TOLERANCE = 0.5
_LARGEST_ERROR = 0.5
_ERROR_WORTH_COMPARING = 0.25
_MOST_TIMES_THE_WHOLE = 2.0
_ERROR_QUANTILES = (0.5, 0.9)
COVERAGE_PERCENT = 90
# With fewer rows, no finite interval has that coverage.
LEAST_ROWS_FOR_AN_INTERVAL = 9
MOST_LEAVES_TO_RESAMPLE = 128
_ROWS_FOR_ITS_OWN_INTERVAL = 19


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


def rules_of(tree: FrozenTree) -> dict[int, str]:
    """Return each leaf's conditions in words, from the leftmost leaf to the rightmost."""
    return {
        leaf: " and ".join(condition.in_words() for condition in conditions) or EVERY_ROW
        for leaf, conditions in tree.conditions.items()
    }


def measure_leaves(yardstick: Yardstick, scored: Scored, rng: np.random.Generator | None) -> dict[int, Metrics]:
    """Return the figures of every leaf, also of those that got no row."""
    rng = rng if yardstick.tree.n_leaves <= MOST_LEAVES_TO_RESAMPLE else None
    return {
        leaf: yardstick.measure(scored.rows.outputs[rows], scored.outputs[rows], rng)
        for leaf, rows in _rows_by_leaf(yardstick.tree, scored).items()
    }


def leaf_reports(
    yardstick: Yardstick, train: Scored, holdout: Scored | None, whole: Metrics, rng: np.random.Generator
) -> list[LeafReport]:
    """`whole` is the tree's fidelity on the held-out rows, or without any on the fitting rows."""
    fitted = measure_leaves(yardstick, train, None)
    tested = measure_leaves(yardstick, holdout, rng) if holdout else {}
    calibration = _calibrate(yardstick.tree, holdout) if holdout else {}
    reports: list[LeafReport] = []
    for leaf, rule in rules_of(yardstick.tree).items():
        if leaf in tested and tested[leaf]["n"] >= LEAST_ROWS_TO_JUDGE:
            reason = weakness(tested[leaf], whole, yardstick, "held-out rows")
        else:
            reason = weakness(fitted[leaf], whole, yardstick, "fitting rows")
        radius, radius_rows = calibration.get(leaf, (None, 0))
        reports.append(
            {
                "leaf": leaf,
                "rule": rule,
                "share": fitted[leaf]["n"] / len(train.rows),
                "train": fitted[leaf],
                "holdout": tested.get(leaf),
                "weak": reason is not None,
                "weak_reason": reason,
                "radius": radius,
                "radius_rows": radius_rows,
                "radius_pooled": radius is not None and radius_rows > tested[leaf]["n"],
            }
        )
    return reports


def _rows_by_leaf(tree: FrozenTree, scored: Scored) -> dict[int, Indices]:
    return dict.fromkeys(tree.conditions, np.arange(0)) | members(scored.leaves)


def _calibrate(tree: FrozenTree, holdout: Scored) -> dict[int, tuple[list[float], int]]:
    """Return each leaf's radius, and the number of rows that it rests on."""
    if len(holdout.rows) < LEAST_ROWS_FOR_AN_INTERVAL:
        return {}
    truth = holdout.rows.outputs
    # Padded, so that an error equal to the radius stays inside once the radius is added to an output.
    errors = np.abs(truth - holdout.outputs) + FLOAT_ROUNDING * np.abs(truth)
    by_leaf = _rows_by_leaf(tree, holdout)
    small = {leaf: rows for leaf, rows in by_leaf.items() if len(rows) < _ROWS_FOR_ITS_OWN_INTERVAL}
    # Small leaves share their rows, as their errors are often unlike those of the large leaves.
    pool = errors[np.concatenate([np.arange(0), *small.values()])]
    pooled = _radius(pool if len(pool) >= _ROWS_FOR_ITS_OWN_INTERVAL else errors)
    return {leaf: pooled if leaf in small else _radius(errors[rows]) for leaf, rows in by_leaf.items()}


def _radius(errors: Floats) -> tuple[list[float], int]:
    rank = -(-(len(errors) + 1) * COVERAGE_PERCENT // 100)
    return np.partition(errors, rank - 1, axis=0)[rank - 1].tolist(), len(errors)
