"""Classifiers that give probabilities for each of several labels."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier

from tests.blackbox.models import FRAME, answers, pasted_configs, reported_files
from treestill import ConfigError, Limits
from treestill._blackbox.onnx_box import reopen

ARRAY = FRAME.to_numpy(np.float32)


@pytest.mark.parametrize("config", [{}, {"outputs": ["probabilities"]}, {"outputs": ["probabilities.3"]}])
def test_the_labels_are_offered(config):
    with pytest.raises(ConfigError, match="a part for each of 3 labels") as raised:
        answers(*reported_files("multi-label"), **config)
    assert pasted_configs(str(raised.value))[0] == {"outputs": ["probabilities.0"]}


@pytest.mark.parametrize(
    "estimator", [MultiOutputClassifier(LogisticRegression()), RandomForestClassifier(3, random_state=0)]
)
def test_one_label_or_all_can_be_explained_in_batches_of_any_size(estimator):
    estimator.fit(ARRAY, (ARRAY > 0).astype(np.int64))
    model, expected = to_onnx(estimator, ARRAY[:1], options={"zipmap": False}), estimator.predict_proba(ARRAY)
    with pytest.raises(ConfigError) as raised:
        answers(model, FRAME)
    together = answers(model, FRAME, **pasted_configs(str(raised.value))[1])[0]
    np.testing.assert_allclose(together, np.array(expected)[:, :, 1].T, atol=1e-5)

    signature = answers(model, FRAME, outputs=["probabilities.1"])[1]
    assert (signature.task, signature.row_by_row) == ("binary", False)
    with reopen(model.SerializeToString(), signature, Limits()) as black_box:
        for rows in (1, 2, 3, 40):  # Three rows of three labels have the same shape either way round.
            outputs = black_box.predict({name: cells.to_numpy()[:rows] for name, cells in FRAME.items()})
            np.testing.assert_allclose(outputs, expected[1][:rows], atol=1e-5)


def test_each_label_has_its_own_classes():
    targets = np.column_stack([FRAME.a > 0, np.digitize(FRAME.b, [-0.4, 0.4]) * 10 + 5]).astype(np.int64)
    model = to_onnx(
        MultiOutputClassifier(LogisticRegression()).fit(ARRAY, targets), ARRAY[:1], options={"zipmap": False}
    )
    assert answers(model, FRAME, outputs=["probabilities.1"])[1].classes == [5, 15, 25]
