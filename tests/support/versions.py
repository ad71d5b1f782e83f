"""Small black boxes with known formulas, and their distillations as frozen versions."""

import numpy as np
import pandas as pd

from treestill import Limits, distill
from treestill._base.config import Config
from treestill._blackbox.connecting import connect
from treestill._entry.tree import frozen_of
from treestill._report.version import RunningVersion

QUICK = {"algorithm": "slim", "max_leaves": 4, "stability_runs": 0, "proxy_rows": 3000}
CLASSES = ["repaid", "default"]


def table(rows=1500, seed=0):
    random = np.random.default_rng(seed)
    numbers = {name: random.uniform(-1, 1, rows).round(4) for name in "abc"}
    return pd.DataFrame(numbers | {"kind": random.choice(["x", "y", "z"], rows)})


def two_regimes(frame, slope_of_c=1.0):
    """The sign of `a` decides which way `b` acts. Two linear leaves fit it exactly."""
    return np.where(frame["a"] > 0, 3 * frame["b"], -3 * frame["b"]) + slope_of_c * frame["c"] + (frame["kind"] == "x")


def curved(frame):
    """No small tree fits it exactly, and the error is larger where `a` is above 0."""
    return two_regimes(frame) + np.where(frame["a"] > 0, 0.6, 0.1) * np.sin(40 * frame["c"])


def as_probabilities(score):
    def classifier(frame):
        chance = 1 / (1 + np.exp(-np.asarray(score(frame))))
        return pd.DataFrame(dict(zip(CLASSES, (1 - chance, chance), strict=True)))

    return classifier


def three_classes(frame):
    weights = np.exp(np.column_stack([3 * frame["a"], 3 * frame["b"], curved(frame)]))
    return weights / weights.sum(axis=1, keepdims=True)


def two_outputs(frame):
    return pd.DataFrame({"small": curved(frame), "large": 1000 * frame["c"] + 50 * np.sin(30 * frame["b"])})


KINDS = {
    "regression": (curved, {}),
    "multi_output": (two_outputs, {"reading": "values"}),
    "binary": (as_probabilities(curved), {"classes": CLASSES}),
    "multiclass": (three_classes, {}),
}


def quickly(model, frame=None, **config):
    return distill(model, table() if frame is None else frame, **QUICK | config)


def version_of(model, frame=None, **config):
    frame = table() if frame is None else frame
    result = quickly(model, frame, **config)
    black_box, _ = connect(model, frame, Config.parse(QUICK | config), Limits())
    return RunningVersion(frozen_of(result.tree), result.fidelity, Config.parse(result.config), black_box)
