from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from tests.blackbox.models import FRAME, answers
from tests.support.versions import QUICK
from treestill import DataError, ModelError, distill

LABELS = np.where(FRAME.a > 0, "yes", "no")


def recorded(data, **config):
    """Return the last table that a callable was given."""
    calls = []

    def model(rows):
        calls.append(rows)
        return np.linspace(5, 6, len(rows))

    answers(model, data, **config)
    return calls[-1]


def test_a_frame_comes_back_with_its_labels_and_types():
    frame = pd.DataFrame(
        {
            7: np.array([1.5, np.nan, 3], dtype=np.float32),
            " count ": [1, 2, 3],
            "nullable": pd.array([1, None, 3], dtype="Int64"),
            "flag": [True, False, True],
            "text": ["07", None, "NA"],
            "grade": pd.Categorical([3, 1, 3], categories=[3, 2, 1], ordered=True),
            "day": pd.to_datetime(["2024-01-01", "2024-02-01", None]),
            "index": [4, 5, 6],
        }
    )
    pd.testing.assert_frame_equal(recorded(frame), frame, check_column_type=False)


@pytest.mark.parametrize("array", [FRAME.to_numpy(np.float32), np.eye(3, dtype=int), np.array([[1, "a"]] * 2, object)])
def test_an_array_comes_back_as_that_array(array):
    np.testing.assert_array_equal(recorded(array), array, strict=True)


def test_records_come_back_as_records():
    records = [{"age": 30, "home": "rent"}, {"age": 41, "home": "own"}]
    assert recorded(records) == records


def test_a_file_comes_as_a_frame_without_its_target(tmp_path):
    (tmp_path / "table").write_text("age;zip;outcome\n30,5;07;1\n41;12;0\n")
    assert recorded(tmp_path / "table", target="outcome").to_dict("list") == {"age": [30.5, 41], "zip": ["07", "12"]}


@pytest.mark.parametrize(
    ("method", "reading"), [("predict_proba", "probabilities"), ("predict_log_proba", "logits"), ("predict", "labels")]
)
def test_a_classifiers_methods_bring_its_classes(method, reading):
    classifier = LogisticRegression().fit(FRAME, LABELS)
    outputs, signature, warnings = answers(getattr(classifier, method), FRAME)
    assert (signature.classes, signature.reading, warnings) == (["no", "yes"], reading, "")
    expected = classifier.predict_proba(FRAME)
    np.testing.assert_allclose(outputs, expected.round() if reading == "labels" else expected)


@pytest.mark.parametrize(
    ("model", "task", "names"),
    [
        (LinearRegression().fit(FRAME, FRAME.a).predict, "regression", ["output"]),
        (lambda rows: rows.a > 0, "binary", ["0", "1"]),
        (lambda rows: np.digitize(rows.a, [-0.5, 0.5]), "multiclass", ["0", "1", "2"]),
        (lambda rows: np.where(rows.a > 0, 10, 20), "regression", ["output"]),
        (lambda rows: ["high" if a > 0 else "low" for a in rows.a], "binary", ["high", "low"]),
        (lambda rows: rows[["c", "a"]], "multi_output", ["c", "a"]),
        (lambda rows: pd.DataFrame({"up": rows.a > 0, "down": rows.a <= 0}) * 1.0, "binary", ["up", "down"]),
    ],
)
def test_what_an_answer_means(model, task, names):
    signature = answers(model, FRAME)[1]
    assert (signature.task, signature.output_names) == (task, names)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda rows: rows["nothing"], "raised KeyError"),
        (lambda rows: 1.0, "must answer 40 rows"),
        (lambda rows: None, "NoneType"),
        (lambda rows: [{}] * len(rows), "must answer"),
        (LinearRegression(), "pass its predict"),
    ],
)
def test_a_callable_that_fails(model, message):
    with pytest.raises(ModelError, match=message):
        answers(model, FRAME)


@pytest.mark.parametrize("start", [pd.Timestamp("2020-01-01"), pd.Timestamp("2020-01-01 08:30"), pd.Timedelta(0)])
def test_the_tree_knows_the_dates_of_the_frame_that_it_was_distilled_from(start):
    frame = pd.DataFrame({"day": start + pd.to_timedelta(np.arange(300) % 3, "D")})

    def days(rows):
        return (rows["day"] - start).dt.days.to_numpy() * 1.5

    tree = distill(days, frame, algorithm="slim").tree
    assert tree.predict(frame)[:, 0] == pytest.approx(days(frame))
    assert [explanation["warnings"] for explanation in tree.explain(frame[:3])] == [[], [], []]


def test_an_index_that_the_callable_reads_is_a_feature():
    frame = FRAME[["a"]].set_axis(pd.Index(np.where(FRAME.b > 0, "north", "south"), name="region"))

    def model(rows):
        return (rows.index == "north") * 10 + rows["a"]

    result = distill(model, frame, **QUICK)
    np.testing.assert_allclose(result.tree.predict(frame)[:, 0], model(frame), atol=0.5)
    assert result.explain(frame.head(1))[0]["reason_features"][0] == "region"
    assert distill(lambda rows: rows["a"], frame, **QUICK).tree.feature_names == ["a"]
    with pytest.raises(DataError, match="Give the index a name"):
        distill(model, frame.rename_axis(None), **QUICK)


def test_decimals_and_bins_come_back_as_they_were_given():
    frame = pd.DataFrame({"price": [Decimal("1.10"), None, Decimal("3")], "age": pd.cut([5, 30, 70], [0, 18, 65, 90])})
    pd.testing.assert_frame_equal(recorded(frame), frame)


def test_bins_are_levels_and_dates_get_their_cure():
    frame = pd.DataFrame({"age": pd.cut(FRAME.a, 3), "day": pd.date_range("2024-01-01", periods=len(FRAME))})
    result = distill(lambda rows: rows["age"].cat.codes * 1.5, frame, **QUICK)
    np.testing.assert_allclose(result.tree.predict(frame)[:, 0], frame["age"].cat.codes * 1.5, atol=0.05)
    assert any("'day' holds dates" in text for text in result.warnings)
