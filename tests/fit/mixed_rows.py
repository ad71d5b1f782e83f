"""A table with every kind of column, and outputs for every task."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from treestill._base.config import Config
from treestill._fit.fitting import fit_tree
from treestill._tables.schema import Schema, describe_features

TASKS = ["regression", "multi_output", "binary", "multiclass"]
MODEL_BASED = ["slim", "guide", "mob", "ctree"]
LEAVES = ["constant", "linear", "ridge", "lasso", "polynomial", "spline", "gam"]


def mixed_frame(rows, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.uniform(-1, 1, rows),
            "debt": random.normal(size=rows),
            "children": random.integers(0, 4, rows).astype(float),
            "home": random.choice(["own", "rent", "other"], rows).astype(object),
            "region": random.choice([f"r{index:02}" for index in range(18)], rows).astype(object),
            "flat": 7.0,
        }
    )
    frame["twice_age"] = 2 * frame.age
    frame.loc[random.random(rows) < 0.1, "debt"] = np.nan
    frame.loc[random.random(rows) < 0.1, "home"] = None
    return frame


def outputs_for(frame, task):
    debt = frame.debt.fillna(1.5)
    first = 3 * frame.age * np.where(frame.home == "own", 1, -1) + debt + frame.age**2 + (frame.region < "r09")
    second = 2 * debt * (frame.children > 1) - frame.age
    scores = np.column_stack([first, second, np.zeros(len(frame))])
    by_task = {"regression": scores[:, :1], "multi_output": scores[:, :2]}
    return by_task.get(task, softmax(scores[:, ::2] if task == "binary" else scores, axis=1))


def schema_for(frame, task, outputs):
    names = [f"c{index}" for index in range(outputs.shape[1])]
    columns = {name: values.to_numpy() for name, values in frame.items()}
    return Schema(describe_features(columns)[0], task, names if task in ("binary", "multiclass") else None, names)


def fit(frame, task, outputs, **settings):
    """Fit a tree to values or probabilities, as `distill` does."""
    columns = {name: values.to_numpy() for name, values in frame.items()}
    return fit_tree(columns, outputs, schema_for(frame, task, outputs), Config.parse(settings)).tree


def nodes_of(model):
    return model.tree_.to_dict()["nodes"]
