"""Repeats one block of the study: a scenario, a black box, and every published way to distil it.

published.csv holds the figures of Herbinger et al., "Leveraging Model-based Trees as Interpretable Surrogate Models
for Model Distillation": its Table 3, its appendix's Tables 2, 3 and 5 to 7, and the authors' stored results.
"""

import itertools
import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.study.scenarios import SCENARIOS, simulate
from treestill import ModelTreeRegressor, rand_index

PUBLISHED = pd.read_csv(Path(__file__).with_name("published.csv")).fillna({"settings": ""})
_EVALUATION_ROWS, _ROWS_PER_PAIR = 50_000, 1000


@dataclass(frozen=True)
class Protocol:
    runs: int = 100
    train_rows: int = 1000
    settings: dict = field(default_factory=dict)
    share_of: tuple = ()  # the features whose share of the splits is reported


PROTOCOLS = {
    "smooth": Protocol(),
    "categorical": Protocol(share_of=("x2",)),
    "mixed": Protocol(share_of=("x1", "x2")),
    "non-linear": Protocol(50, 3000, {"r2_stop": 0.9, "min_samples_leaf": 100}, ("x2", "x3")),
    "noise": Protocol(250, 2000, {"gamma": 0.1, "alpha": 0.001, "min_samples_leaf": 100, "max_depth": 5}),
}


def repeat(published, runs):
    """Yield each of the `published` rows, which share a scenario and a black box, with our figures for every run."""
    scenario, black_box = published.iloc[0][["scenario", "black_box"]]
    protocol = PROTOCOLS[scenario]
    samples = [simulate(scenario, black_box, seed, protocol.train_rows) for seed in range(runs)]
    for row in published.itertuples():
        settings = protocol.settings | dict(map(_setting, row.settings.split()))
        models = [ModelTreeRegressor(row.algorithm, **settings).fit(run.x_train, run.train) for run in samples]
        ours = pd.DataFrame([_figures(model, run, protocol) for model, run in zip(models, samples, strict=True)])
        if pd.notna(row.rand):
            ours["rand"] = _rand_indices(models, scenario)
        yield row, ours


def _setting(text):
    key, value = text.split("=")
    return key, value if value.isalpha() else json.loads(value)


def _figures(model, run, protocol):
    measures = model.measures_
    # The study counts features from 1, the estimators from 0.
    shares = {f"x{int(name[1:]) + 1}": share for name, share in measures["split_shares"].items()}
    return {
        "leaves": measures["leaves"],
        "train_r2": model.score(run.x_train, run.train),
        "test_r2": model.score(run.x_test, run.test),
        "share": sum(shares.get(name, 0) for name in protocol.share_of) if shares else np.nan,
        "split_features": len(shares),
        "df": measures["mean_leaf_df"],
        "on_noise": float(bool(shares.keys() - {"x1", "x2", "x3"})),
    }


def _rand_indices(models, scenario):
    """Return one value per tree, with the mean and the standard error of the Rand index over pairs of equal size."""
    random = np.random.default_rng(len(models))
    x = SCENARIOS[scenario].features(_EVALUATION_ROWS, random)
    leaves = [model.apply(x) for model in models]
    indices = np.full((len(models), len(models)), np.nan)
    for one, other in itertools.combinations(range(len(models)), 2):
        if models[one].tree_.n_leaves == models[other].tree_.n_leaves:
            rows = random.choice(len(x), _ROWS_PER_PAIR, replace=False)
            indices[one, other] = indices[other, one] = rand_index(leaves[one][rows], leaves[other][rows])
    pairs = pd.DataFrame(indices)
    # Each pair is in two rows, so a tree moves the mean twice as much as its row alone says.
    mean = pairs.sum().sum() / max(pairs.count().sum(), 1)
    return mean + 2 * (pairs - mean).sum() / pairs.count().mean()
