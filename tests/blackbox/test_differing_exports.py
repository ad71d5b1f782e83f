"""Exports that do not give their original's answers."""

import json

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.blackbox.models import CASES, FRAME, answers, zoo_files

NOISY = FRAME.a + np.random.default_rng(1).normal(size=len(FRAME))


@pytest.mark.parametrize(
    ("estimator", "cuts", "dtype"),
    [
        (make_pipeline(StandardScaler(), LinearDiscriminantAnalysis()), [0], np.float32),
        (LinearDiscriminantAnalysis(), [0], np.float64),
        (LinearDiscriminantAnalysis(), [-0.5, 0.5], np.float32),
        (LogisticRegression(), [0], np.float32),
    ],
)
def test_a_linear_classifier_gets_a_warning_only_if_its_export_differs(estimator, cuts, dtype):
    rows = FRAME.to_numpy(dtype)
    estimator.fit(rows, np.digitize(NOISY, cuts))
    outputs, _, warnings = answers(to_onnx(estimator, rows[:1], options={"zipmap": False}), FRAME)
    assert ("skl2onnx doubles" in warnings) == (np.abs(outputs - estimator.predict_proba(rows)).max() > 1e-4)


@pytest.mark.parametrize(
    ("case", "loss", "is_warned_of"),
    [
        ("catboost_class_order", "MultiClassOneVsAll", True),
        ("catboost_class_order", "MultiClass", False),
        ("catboost_regression", "Poisson", True),
    ],
)
def test_catboosts_loss_is_read_from_the_file(case, loss, is_warned_of):
    path, data = zoo_files(case)
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"params": json.dumps({"loss_function": {"type": loss}})})
    assert (f"CatBoost exports a {loss}" in answers(model, data, **CASES[case]["solution"])[2]) == is_warned_of
