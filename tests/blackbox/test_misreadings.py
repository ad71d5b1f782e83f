"""Tables that a model can be run on although they are not what it was trained on."""

import pandas as pd
import pytest

from tests.blackbox.models import CASES, FRAME, REPORTED, answers, pasted_configs, reported_files, zoo_files
from tests.support.samples import QUICK
from treestill import ConfigError, DataError, distill


def warns(words, model, data, **config):
    return words in answers(model, data, **config)[2]


def test_a_suggested_order_does_not_pass_as_a_confirmed_one():
    files = zoo_files("sklearn_extra_columns")
    with pytest.raises(ConfigError) as raised:
        answers(*files)
    [suggested] = pasted_configs(str(raised.value))
    assert warns("only Treestill's guess", *files, **suggested)
    assert not warns("guess", *files, **CASES["sklearn_extra_columns"]["solution"])
    assert not warns("guess", files[0], pd.read_csv(files[1])[suggested["inputs"]["X"]], **suggested)


def test_a_categorys_numbers_are_told_from_its_codes():
    model, rows = REPORTED / "pandas-codes" / "model.onnx", pd.read_parquet(REPORTED / "pandas-codes" / "data.parquet")
    rows["store"] = rows["store"].astype(int)
    assert warns("'store' for the codes", model, rows)
    assert warns("'store' for the codes", model, rows.assign(store=rows["store"].map({1: 0, 2: 2, 3: 3, 4: 9})))
    assert not warns("codes", model, rows.assign(store=rows["store"] - 1))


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
