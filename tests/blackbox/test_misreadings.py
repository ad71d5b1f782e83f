"""Tables that a model can be run on although they are not what it was trained on."""

import re

import pandas as pd
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tests.blackbox.models import FRAME, REPORTED, answers, pasted_configs, reported_files
from tests.support.samples import QUICK, loan_model, loan_table
from treestill import ConfigError, DataError, distill
from treestill._base import cells_withheld

MANY = [f"job{index}" for index in range(100)]


def warns(words, model, data, **config):
    return words in answers(model, data, **config)[2]


def stores():
    rows = pd.read_parquet(REPORTED / "pandas-codes" / "data.parquet")
    return REPORTED / "pandas-codes" / "model.onnx", rows.astype({"store": int})


@pytest.mark.parametrize("numbers", [[1, 2, 3, 4], [10, 20, 30, 40], [0, 2, 3, 9]])
def test_a_categorys_numbers_are_asked_about_and_then_fed_as_its_codes(numbers):
    model, rows = stores()
    expected, signature, warnings = answers(model, rows.assign(store=rows["store"] - 1))
    assert (signature.unconfirmed, warnings) == (None, "")
    own = rows.assign(store=rows["store"].map(dict(enumerate(numbers, 1))))
    if numbers[0]:
        with pytest.raises(ConfigError) as raised:
            answers(model, own)
        assert raised.value.code == "needs_hint"
        assert pasted_configs(str(raised.value))[0] == {"levels": {"store": list(map(str, numbers))}}
    else:  # It holds every code that the trees test.
        assert answers(model, own)[1].doubtful_codes == ["store"]
    outputs, signature, _ = answers(model, own, levels={"store": numbers})
    assert (outputs.tolist(), signature.unconfirmed) == (expected.tolist(), None)


@pytest.mark.parametrize("kept", [[0, 1, 2], [1, 2, 3], [0, 1], [2]])
def test_a_table_may_lack_some_codes(kept):
    model, rows = stores()
    rows["store"] -= 1
    assert answers(model, rows[rows["store"].isin(kept)])[1].doubtful_codes == []


def test_named_levels_are_explained_by_name():
    model, rows = stores()
    names = ["north", "east", "south", "west"]
    named = rows.assign(store=rows["store"].map(dict(enumerate(names, 1))))
    result = distill(model, named, levels={"store": names}, **QUICK)
    [explanation] = result.explain(named.head(1))
    expected = answers(model, rows.assign(store=rows["store"] - 1))[0][0]
    assert explanation["black_box"]["output"] == pytest.approx(expected)


@pytest.mark.parametrize("respell", [str.title, lambda level: level.replace("rent", "rent "), lambda level: level[:2]])
def test_a_table_that_spells_the_models_levels_otherwise_is_refused(respell):
    rows = loan_table(60)
    with pytest.raises(DataError) as raised:
        answers(loan_model(), rows.assign(home=rows["home"].map(respell)))
    assert raised.value.code == "needs_hint"


@pytest.mark.parametrize(
    ("levels", "respell"),
    [([f"{month:02}" for month in range(1, 13)], lambda level: level.lstrip("0")), (MANY, "{} ".format)],
)
def test_so_is_one_that_lost_its_zeros_or_pads_very_many_levels(levels, respell):
    rows = pd.DataFrame({"code": levels * 3})
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge()).fit(rows, range(len(rows)))
    model = to_onnx(pipeline, initial_types=[("code", StringTensorType([None, 1]))])
    respelled = rows.map(respell)

    for table in (
        respelled,
        pd.concat([rows] * 2 + [respelled.head(2)]),
        pd.concat([respelled, rows.head(len(levels))]),
    ):
        with pytest.raises(DataError) as raised:
            answers(model, table)
        assert raised.value.code == "needs_hint"


@pytest.mark.parametrize("cell", ["Rent", "rent ", "NULL"])
def test_one_misspelt_cell_is_refused_unless_production_scored_it_so(cell):
    rows = loan_table(60)
    rows.loc[7, "home"] = "unheard of"
    rows["logged"] = answers(loan_model(), rows)[0][:, 1]
    rows.loc[7, "home"] = cell
    unscored = rows.assign(logged=rows["logged"].drop(7))

    for table, config in ((rows, {}), (unscored, {"production_scores": ["logged"]})):
        with pytest.raises(DataError, match=r"^In row 8, column 'home'.*production_scores") as raised:
            answers(loan_model(), table, **config)
        assert raised.value.code == "needs_hint"
    assert warns("does not know", loan_model(), rows, production_scores=["logged"])


def test_so_is_a_misspelling_of_the_configs_levels():
    model, rows = stores()
    names = ["north", "east", "south", "west"]
    named = rows.assign(store=["North", *rows["store"].map(dict(enumerate(names, 1)))[1:]])
    with pytest.raises(DataError, match="'North' differs"):
        answers(model, named, levels={"store": names})


@pytest.mark.parametrize(
    ("levels", "cells"),
    [
        (["Quillon", "Quillet"], ["Quillon", "Quillet"] * 9 + ["quillon"]),
        (["Quillon", "Quillet"], ["QUILLON", "Quillet"] * 9),
        (["Quillon", "Quillet"], ["other", "another"] * 9),
        ([77001, 77002], [77003, 77004] * 9),
    ],
)
def test_an_error_that_is_stored_names_no_level(levels, cells):
    known = pd.DataFrame({"owner": levels})
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge()).fit(known, [0, 1])

    def error():
        with pytest.raises((ConfigError, DataError)) as raised:
            answers(to_onnx(pipeline, known), {"owner": cells})
        assert raised.value.code == "needs_hint"
        return f"{raised.value} {raised.value.fields}".lower()

    assert re.search("quill|7700", error())
    with cells_withheld():
        assert not re.search("quill|7700", error())


def test_a_header_of_numbers_gets_a_cure_that_works():
    model, data = reported_files("number-header")
    assert warns("list those names under the config key 'inputs'", model, data)
    [name] = answers(model, data)[1].inputs
    assert len(answers(model, data, inputs={name: ["450", "550", "650", "750"]})[0]) == len(pd.read_csv(data))


def test_the_limit_on_whole_numbers_is_not_blamed_on_the_model():
    with pytest.raises(DataError, match="that Treestill holds exactly"):
        answers(*reported_files("big-int"))


def test_a_callable_gets_every_digit_of_a_key_or_a_warning():
    keys = {"key": [9100000000000001, 9100000000000004] * 20}
    assert answers(lambda rows: rows["key"] % 2 * 2.5, keys)[0].ravel().tolist() == [2.5, 0] * 20
    assert warns("last digits rounded", lambda rows: rows["at"] / 1e9, {"at": range(2**60 + 1, 2**61, 2**53)})


@pytest.mark.parametrize(
    ("model", "features"),
    [
        (lambda rows: rows["a"] + rows.index, ["day", "a", "b", "c"]),
        (lambda rows: rows["a"] + pd.Series(rows["b"].to_numpy()), ["a", "b", "c"]),
    ],
)
def test_a_named_index_that_counts_the_rows_is_fed_if_it_is_read(model, features):
    assert [column.name for column in answers(model, FRAME.rename_axis("day"))[1].columns] == features


def test_a_negative_output_of_a_model_that_is_always_positive_gets_a_warning():
    result = distill(*reported_files("poisson"), **QUICK | {"proxy_rows": 0})
    explanations = result.explain(pd.read_csv(reported_files("poisson")[1]).head(200), black_box=False)
    found = {(each["surrogate"]["output"][0] < 0, "negative" in " ".join(each["warnings"])) for each in explanations}
    assert found == {(True, True), (False, False)}


def test_an_error_in_the_evaluation_table_says_so():
    with pytest.raises(DataError, match=r"^Evaluation table: .*'a'"):
        distill(lambda rows: rows["a"], {"a": [1.0, 2.0, 3.0]}, {"a": ["x", "y"]})
