"""Fidelity leaf by leaf, and each leaf's split-conformal interval."""

import numpy as np

from treestill._assess.metrics import Yardstick
from treestill._assess.rows import Scored, members
from treestill._assess.shapes import LeafReport, Metrics
from treestill._assess.weakness import LEAST_ROWS_TO_JUDGE, weakness
from treestill._base.arrays import FLOAT_ROUNDING, Floats, Indices
from treestill._tree.conditions import EVERY_ROW
from treestill._tree.frozen import FrozenTree

COVERAGE_PERCENT = 90
# With fewer rows, no finite interval has that coverage.
LEAST_ROWS_FOR_AN_INTERVAL = 9
MOST_LEAVES_TO_RESAMPLE = 128
_ROWS_FOR_ITS_OWN_INTERVAL = 19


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
