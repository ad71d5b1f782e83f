"""Compiles the kernels into Numba's cache, so that no job waits for that. Run it with `python -m`."""

import io
from functools import partial
from importlib.resources import files
from typing import Any, get_args

import numpy as np
import pandas as pd

from treestill import ModelTreeRegressor, distill
from treestill._base import Algorithm, LeafKind

_ROWS = 1500
_ROWS_OF_A_LARGE_TABLE = 50_000


def warm_up() -> None:
    """Distil a small model of each kind with each algorithm and each leaf."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(_ROWS, 3)), columns=["a", "b", "c"])
    table["few"] = random.choice(list("xyz"), _ROWS)
    table["many"] = random.choice(list("abcdefghijklmnop"), _ROWS)
    table.loc[::10, "c"] = np.nan
    configs: list[dict[str, Any]] = [{"algorithm": name} for name in get_args(Algorithm)]
    configs += [{"algorithm": "slim", "leaf": leaf} for leaf in get_args(LeafKind)]
    for n_classes in (0, 2, 3):
        reading: dict[str, Any] = {"reading": "probabilities" if n_classes else "values"}
        for config in configs:
            distill(partial(_black_box, n_classes), table, max_leaves=3, stability_runs=0, **reading, **config)
        distill(partial(_black_box, n_classes), table, max_size=8, stability_runs=0, **reading)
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
