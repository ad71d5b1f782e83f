"""A table's rows with an infinite number are left out, and nothing takes them for rows with a missing one."""

import numpy as np
import pandas as pd
import pytest

from tests.blackbox.models import reported_files
from tests.support.samples import QUICK
from treestill import DataError, Limits, distill
from treestill._base.config import Config
from treestill._tables.column import Column
from treestill._tables.reading import read_table
from treestill._tables.row_stream import RowStream

BARE = QUICK | {"proxy_rows": 0, "synthetic_rows": 0}
ROWS = pd.DataFrame({"a": np.r_[np.inf, np.arange(198.0), -np.inf]})


def test_the_reported_table_is_distilled(client, name):
    model, data = reported_files("infinity")
    count = int(np.isinf(pd.read_csv(data)["ratio"]).sum())
    job = client.wait(client.submit(name, model, data, config=BARE))
    assert job.status == "succeeded", job.error
    version = client.version(name, 1)
    assert version.provenance["rows"]["non_finite"] == count
    assert f"'ratio' is infinite in {count} rows, first in row 54" in " ".join(version.warnings)
    assert "missing" not in " ".join(version.warnings)


@pytest.mark.parametrize("word", ["inf", "-Inf", "+INF", "Infinity", "−∞"])
@pytest.mark.parametrize("other", ["a,b\n0.5,1", "a;b\n0,5;1"])
def test_every_spelling_is_known_under_either_decimal_mark(tmp_path, word, other):
    (path := tmp_path / "rows.csv").write_text(f"{other}\n{word}{other[1]}2\n", encoding="utf-8")
    arguments = path, [Column(name="a", type="float"), Column(name="b", type="float")], Config(), Limits()
    assert read_table(*arguments).infinite.tolist() == [False, True]
    assert [row.number for row in RowStream(*arguments) if row.fault] == [3]


def test_a_callable_never_sees_them_and_still_gets_its_index():
    def model(rows):
        return np.asarray_chkfinite(rows["a"]) + 100 * (rows.index == "north")

    rows = ROWS.set_index(pd.Index(["north", "south"] * 100, name="region"))
    result = distill(model, rows, rows, **BARE)
    assert (result.tree.feature_names, result.provenance["rows"]["non_finite"]) == (["region", "a"], 4)


def test_an_infinite_score_is_left_out_too():
    result = distill(None, ROWS.assign(score=np.roll(ROWS.a, 5)), score_columns=["score"], **BARE)
    assert result.provenance["rows"]["non_finite"] == 4


def test_too_many_are_blamed_on_the_table():
    with pytest.raises(DataError, match=r"190 of the 200 rows .* not finite"):
        distill(lambda rows: rows["a"], {"a": [np.inf] * 190 + list(range(10))}, **BARE)
