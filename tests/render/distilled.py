"""Real distillations of small made-up black boxes, as a version document and its fidelity report."""

import json
from functools import cache

import numpy as np
import pandas as pd

from treestill import distill

LONG_NAME = "a very long name that somebody exported from a warehouse without ever shortening it at all"
LEVELS = ["<b>x</b>", "a & b", "=1+1", "$x$", "年齢", "bell\x07", "</svg><script>alert(1)</script>", LONG_NAME]
CLASSES = ["<i>low</i>", "$mid$", "high & dry"]


def table(rows=900):
    rng = np.random.default_rng(0)
    columns = {
        "<b>age</b>": rng.uniform(18, 80, rows).round(),
        LONG_NAME: np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(10, 0.5, rows)),
        "$rate$": rng.uniform(0, 0.01, rows),
        "a & b": rng.choice(np.array([*LEVELS, None]), rows),
    }
    return pd.DataFrame(columns)


def score(rows):
    age, income = rows["<b>age</b>"].to_numpy(), rows[LONG_NAME].fillna(5e4).to_numpy()
    slope = np.where(rows["a & b"].isin(LEVELS[::2]), 1, -1)
    return slope * (age - 45) / 15 + np.log(income / 2e4) * (age > 40) + np.sin(rows["$rate$"].to_numpy() * 500)


def probabilities(*logits):
    weights = np.exp(np.column_stack([0 * logits[0], *logits]))
    return weights / weights.sum(axis=1, keepdims=True)


BLACK_BOXES = {
    "regression": (lambda rows: 1e6 * score(rows), {}),
    "multi_output": (lambda rows: np.column_stack([score(rows), -1e7 * score(rows) ** 2]), {"reading": "values"}),
    "binary": (lambda rows: probabilities(score(rows)), {"reading": "probabilities", "classes": CLASSES[:2]}),
    "multiclass": (
        lambda rows: probabilities(score(rows), -score(rows)),
        {"reading": "probabilities", "classes": CLASSES},
    ),
    "constant": (lambda rows: np.full(len(rows), 7.0), {"reading": "values"}),
}
CASES = {
    "regression": ("regression", {"algorithm": "auto", "synthetic_rows": 1000, "max_leaves": 4}),
    "multi_output": ("multi_output", {"max_leaves": 3}),
    "binary": ("binary", {"max_leaves": 4, "cutoff": 0.3, "group_by": ["a & b"]}),
    "multiclass": ("multiclass", {"max_leaves": 3}),
    "additive": ("binary", {"algorithm": "additive", "max_depth": 2}),
    "one leaf": ("regression", {"max_leaves": 1, "holdout": 0.0, "stability_runs": 0}),
    "32 leaves": ("regression", {"algorithm": "cart", "max_leaves": 32, "min_samples_leaf": 2, "gamma": 0.0}),
    "constant": ("constant", {}),
}


def distillation(task, **config):
    model, reading = BLACK_BOXES[task]
    return distill(model, table(), **{"algorithm": "slim", "stability_runs": 2, "proxy_rows": 1500} | reading | config)


@cache
def stored(case):
    task, config = CASES[case]
    result = distillation(task, **config)
    version = {"model": "credit", "version": 3, "created_at": "2026-01-02T03:04:05Z", "tree": result.tree.to_dict()}
    version |= {"config": result.config, "provenance": result.provenance, "warnings": ["<u>A guess.</u>"]}
    return json.loads(json.dumps([version, result.fidelity]))
