"""Layouts of scikit-learn exports that the zoo does not have."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tests.blackbox.models import FRAME, answers, pasted_configs
from treestill import ConfigError, Limits, distill
from treestill._tables.instances import InstanceReader

ARRAY = FRAME.to_numpy(np.float32)
LABELS = np.array(["low", "mid", "high"])[np.digitize(FRAME.a, [-0.4, 0.4])]
MIXED = pd.DataFrame({"a": ARRAY[:, 0], "code": ["07", "NA", "None", "7"] * 10, "zone": [1, 2, 5, 5, 2] * 8})


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (LogisticRegression(), {"zipmap": False}),
        (LogisticRegression(), {"zipmap": "columns"}),
        (LogisticRegression(), {"zipmap": False, "output_class_labels": True}),
        (GaussianNB(), {"zipmap": False}),
        (StackingClassifier([("only", LogisticRegression())], cv=2), {"zipmap": False}),
        (RandomForestClassifier(3, random_state=0), {"zipmap": False, "decision_leaf": True}),
    ],
)
def test_classes_in_every_layout(estimator, options):
    estimator.fit(ARRAY, LABELS)
    outputs, signature, _ = answers(to_onnx(estimator, ARRAY[:1], options=options), FRAME)
    assert signature.classes == ["high", "low", "mid"]
    np.testing.assert_allclose(outputs, estimator.predict_proba(ARRAY), atol=1e-5)


@pytest.mark.parametrize(
    ("estimator", "options"), [(RidgeClassifier(), {}), (LogisticRegression(), {"raw_scores": True})]
)
def test_margins_are_explained_by_their_labels(estimator, options):
    estimator.fit(ARRAY, FRAME.a > 0)
    outputs, signature, warnings = answers(to_onnx(estimator, ARRAY[:1], options=options), FRAME)
    assert signature.reading == "labels"
    assert "not probabilities" in warnings
    np.testing.assert_array_equal(outputs[:, 1], estimator.predict(ARRAY))


def encoded(columns):
    encoder = make_column_transformer((OneHotEncoder(), columns), remainder="passthrough")
    return make_pipeline(encoder, LogisticRegression())


def test_a_level_that_a_strict_encoder_refuses_costs_only_its_row(tmp_path):
    pipeline = encoded(["code", "zone"]).fit(MIXED, LABELS)
    changed = MIXED.copy()
    changed.loc[1, "code"], changed.loc[2, "zone"] = "na", 9
    changed.to_csv(tmp_path / "table", index=False)
    outputs, _, warnings = answers(to_onnx(pipeline, MIXED[:1]), tmp_path / "table")
    assert np.isnan(outputs[1:3]).all()
    np.testing.assert_allclose(outputs[3:], pipeline.predict_proba(MIXED)[3:], atol=1e-5)
    assert "'na' (it knows 'NA')" in warnings
    assert "'9' (it knows '1', '2', '5')" in warnings


def test_identifiers_stay_out_of_the_tree_and_the_record():
    frame = pd.DataFrame({"a": np.linspace(-1, 1, 200, dtype="f"), "who": [f"person{index}" for index in range(200)]})
    result = distill(to_onnx(encoded(["who"]).fit(frame, frame.a > 0), frame[:1]), frame, algorithm="slim")
    assert "person" not in str([result.tree.to_dict(), result.provenance, result.fidelity, result.warnings])
    assert any("'who'" in warning and "cannot follow" in warning for warning in result.warnings)


def test_a_new_identifier_brings_no_other_persons_into_the_record_or_a_warning():
    frame = pd.DataFrame({"a": np.linspace(-1, 1, 200, dtype="f"), "who": [f"person{index}" for index in range(200)]})
    model = to_onnx(encoded(["who"]).fit(frame, frame.a > 0), frame[:1])
    result = distill(model, frame.replace("person5", "newcomer"), algorithm="slim")
    assert result.provenance["rows"]["non_finite"] == 1
    warning = InstanceReader(result.signature.columns, Limits()).read([{"a": 0, "who": "person777"}]).warnings[0]["who"]
    assert "does not know" in warning
    assert "person" not in str([result.provenance, result.warnings, warning])


def test_an_input_of_numbers_and_one_of_text_share_the_columns_by_their_cells():
    frame = MIXED.assign(town=["x", "y"] * 20)[["a", "zone", "code", "town"]]
    pipeline = encoded([2, 3]).fit(frame, LABELS)
    types = [("numbers", FloatTensorType([None, 2])), ("words", StringTensorType([None, 2]))]
    outputs, signature, _ = answers(
        convert_sklearn(pipeline, initial_types=types), frame[["code", "a", "town", "zone"]]
    )
    assert signature.inputs == {"numbers": ["a", "zone"], "words": ["code", "town"]}
    np.testing.assert_allclose(outputs, pipeline.predict_proba(frame), atol=1e-5)


def test_a_dictionary_input_takes_columns_by_its_vocabulary():
    records = MIXED.to_dict("records")
    pipeline = make_pipeline(DictVectorizer(), LogisticRegression()).fit(records, LABELS)
    types = [("input", DictionaryType(StringTensorType([1]), FloatTensorType([1])))]
    outputs = answers(convert_sklearn(pipeline, initial_types=types), MIXED)[0]
    np.testing.assert_allclose(outputs, pipeline.predict_proba(records), atol=1e-5)


@pytest.mark.parametrize("names", [["a b", "a-b", "c"], ["a b", "a_b", "c"]])
def test_names_that_the_exporter_makes_equal_are_asked_about(names):
    frame = pd.DataFrame(ARRAY, columns=names)
    pipeline = make_pipeline(make_column_transformer(("passthrough", names)), LogisticRegression()).fit(frame, LABELS)
    model = to_onnx(pipeline, frame[:1])
    with pytest.raises(ConfigError, match="rewrites each of the columns") as raised:
        answers(model, frame)
    outputs = answers(model, frame, **pasted_configs(str(raised.value))[0])[0]
    np.testing.assert_allclose(outputs, pipeline.predict_proba(frame), atol=1e-5)


def test_the_documented_export_needs_no_config(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "exporting.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], names)
    outputs, _, warnings = answers("model.onnx", names["frame"])
    np.testing.assert_allclose(outputs, names["model"].predict_proba(names["frame"]), atol=1e-5)
    assert warnings == ""
