"""Exports that do not give their original's answers."""

import json

import numpy as np
import onnx
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.blackbox.models import CASES, FRAME, REPORTED, answers, reported_files, zoo_files
from treestill import ConfigError, ModelError

NOISY = FRAME.a + np.random.default_rng(1).normal(size=len(FRAME))


def confirmation(model, data, **config):
    """Return the config that it asks for, or nothing if the file is taken as it is."""
    try:
        answers(model, data, **config)
    except ConfigError as error:
        assert error.code == "needs_hint"
        return error.fields["choices"][0]
    return {}


@pytest.mark.parametrize(
    ("estimator", "cuts", "dtype"),
    [
        (make_pipeline(StandardScaler(), LinearDiscriminantAnalysis()), [0], np.float32),
        (LinearDiscriminantAnalysis(), [0], np.float64),
        (LinearDiscriminantAnalysis(), [-0.5, 0.5], np.float32),
        (LogisticRegression(), [0], np.float32),
    ],
)
def test_a_linear_classifier_is_stopped_only_if_its_export_differs(estimator, cuts, dtype):
    rows = FRAME.to_numpy(dtype)
    estimator.fit(rows, np.digitize(NOISY, cuts))
    model = to_onnx(estimator, rows[:1], options={"zipmap": False})
    confirmed = confirmation(model, FRAME)
    outputs, _, _ = answers(model, FRAME, **confirmed)
    assert bool(confirmed) == (np.abs(outputs - estimator.predict_proba(rows)).max() > 1e-4)


@pytest.mark.parametrize(
    ("case", "loss", "is_stopped"),
    [
        ("catboost_class_order", "MultiClassOneVsAll", True),
        ("catboost_class_order", "MultiClass", False),
        ("catboost_regression", "Poisson", True),
    ],
)
def test_catboosts_loss_is_read_from_the_file(case, loss, is_stopped):
    path, data = zoo_files(case)
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"params": json.dumps({"loss_function": {"type": loss}})})
    assert bool(confirmation(model, data, **CASES[case]["solution"])) == is_stopped


@pytest.mark.parametrize("case", ["xgboost-sparse", "lightgbm-forest"])
def test_a_broken_export_needs_its_own_hash_or_productions_scores(case):
    model, data = reported_files(case)
    confirmed = confirmation(model, data)
    outputs, _, warnings = answers(model, data, **confirmed)

    assert confirmed and warnings
    assert not confirmation(REPORTED / case / "control.onnx", data)
    assert confirmation(model, data, confirmed_export="0" * 64) == confirmed
    scored = pd.read_csv(data).assign(score=outputs[:, -1].round(2))
    assert not confirmation(model, scored, production_scores="score")
    with pytest.raises(ModelError) as raised:
        answers(REPORTED / case / "control.onnx", scored, production_scores="score")
    assert raised.value.code == "scores_not_reproduced"


@pytest.mark.parametrize(
    ("model", "scores"), [(lambda rows: rows.a * 2, FRAME.a * 2), (lambda rows: rows.a > 0, 1 * (FRAME.a > 0))]
)
def test_productions_scores_are_no_feature_and_one_wrong_row_fails(model, scores):
    _, signature, _ = answers(model, FRAME.assign(score=scores.where(FRAME.b < 1)), production_scores="score")
    assert signature.ignored_columns == ["score"]
    with pytest.raises(ModelError, match="first in row 8"):
        answers(model, FRAME.assign(score=scores.where(FRAME.index != 7, 1 - scores)), production_scores="score")
