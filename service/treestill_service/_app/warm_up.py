"""Compiles the kernels into Numba's cache, so that no job waits for that. Run it with `python -m`."""

import io
from functools import partial
from importlib.resources import files
from typing import Any, get_args

import numpy as np
import pandas as pd

from treestill import AdditiveTreeRegressor, ModelTreeRegressor, distill
from treestill._base import Algorithm, LeafKind

_ROWS = 1500
_ROWS_OF_A_LARGE_TABLE = 50_000


def warm_up() -> None:
    """Distil a small model of each kind, and fit each algorithm and each leaf."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(_ROWS, 4)), columns=["a", "b", "c", "unused"])
    table["few"] = random.choice(list("xyz"), _ROWS)
    table["many"] = random.choice(list("abcdefghijklmnop"), _ROWS)
    table.loc[::10, "c"] = np.nan
    for n_classes in (0, 2, 3):
        quick: dict[str, Any] = {"max_size": 8, "stability_runs": 0, "synthetic_rows": _ROWS, "proxy_rows": _ROWS}
        distill(partial(_black_box, n_classes), table, reading="probabilities" if n_classes else "values", **quick)
    # Kernels do not depend on the task, so the other algorithms and leaves need only be fitted, and once.
    outputs = _black_box(0, table)
    for algorithm in sorted({*get_args(Algorithm)} - {"additive"}):
        ModelTreeRegressor(algorithm=algorithm, max_leaves=3).fit(table, outputs)
    AdditiveTreeRegressor(max_depth=2).fit(table, outputs)
    for leaf in get_args(LeafKind):
        ModelTreeRegressor(algorithm="slim", leaf=leaf, max_leaves=3).fit(table, outputs)
    # The demo's model is boosted trees, which are read from its graph.
    demo = files("treestill_service") / "_demo"
    loans = pd.read_csv(io.BytesIO((demo / "loans.csv").read_bytes()), nrows=_ROWS)
    read = distill((demo / "loans.onnx").read_bytes(), loans, algorithm="cart", max_leaves=2, stability_runs=0)
    read.explain(loans.head(5))
    # Only a large table has its features screened and binned.
    wide = random.normal(size=(_ROWS_OF_A_LARGE_TABLE, 30))
    ModelTreeRegressor(algorithm="slim", max_depth=1).fit(wide, np.abs(wide[:, 0]))


def _black_box(n_classes: int, rows: pd.DataFrame) -> Any:
    score = (
        np.where(rows["a"] > 0, rows["b"], -rows["b"]) + (rows["few"] == "x") + rows["c"].fillna(0) ** 2
    ).to_numpy()
    if not n_classes:
        return score
    odds = np.exp(np.outer(score, np.arange(n_classes)))
    return odds / odds.sum(axis=1, keepdims=True)


if __name__ == "__main__":
    warm_up()
