"""Figures that copies of a row, or an output's unit, must not move."""

import numpy as np
import pandas as pd
import pytest

from treestill import distill
from treestill._base.config import Config
from treestill._fit.fitting import fit_tree
from treestill._report.refits import Refitter
from treestill._tables.schema import Schema, describe_features

QUICK = {"proxy_rows": 0, "synthetic_rows": 0}


def numbers(rows):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 2)), columns=["a", "b"])


def test_importances_on_the_log_link_ignore_the_outputs_units():
    result = distill(lambda t: np.exp(t.to_numpy()) * [1000, 0.01], numbers(300), link="log", stability_runs=0, **QUICK)
    assert [entry["share"] for entry in result.fidelity["importance"]] == pytest.approx([0.5, 0.5], abs=0.05)


def test_copies_do_not_make_noise_look_learnable():
    originals = np.tile(np.arange(40), 20)
    columns = {name: values.to_numpy()[originals] for name, values in numbers(40).items()}
    noise = np.random.default_rng(1).normal(size=(40, 1))[originals]
    schema = Schema(describe_features(columns, [], [])[0], "regression", None, ["y"])
    fitted = fit_tree(columns, noise, schema, Config(max_size=20), originals=originals)
    assert max(point["r2"] for point in fitted.curve) < 0.3


def test_a_stability_refit_leaves_out_a_row_with_its_copies(monkeypatch):
    distinct, fit_alike = [], Refitter._fit_alike

    def counting(self, rows, **settings):
        if "seed" in settings:
            distinct.append(len(set(rows.columns["a"])))
        return fit_alike(self, rows, **settings)

    monkeypatch.setattr(Refitter, "_fit_alike", counting)
    distill(lambda t: t.a.abs(), pd.concat([numbers(100)] * 5), stability_runs=2, max_size=3, **QUICK)
    assert distinct == [64, 64]
