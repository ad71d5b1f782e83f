"""Values that a plain reader takes for missing, or puts in another column."""

import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from treestill import DataError, Limits
from treestill._base.config import Config
from treestill._tables.raw import Request
from treestill._tables.sources import open_table


def workbook(*rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.title = "Empty"
    sheet = book.create_sheet("Rows")
    for row in rows:
        sheet.append(row)
    book.save(content)
    return content.getvalue()


def edited(content, old, new):
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(result, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    assert result.getvalue().count(new) == 1
    return result.getvalue()


FORMULA = workbook(["a", "b"], [1, 2], [3, "=A3*2"], [5, 6])


@pytest.mark.parametrize("kind", ["float", "text"])
def test_a_formula_without_a_saved_value_is_refused_where_it_is_read(read, kind):
    with pytest.raises(DataError, match=r"row 3, column 'b'.*formula with no saved value"):
        read(FORMULA, b=kind)
    assert read(FORMULA, a="float").columns["a"].tolist() == [1, 3, 5]


def test_a_formula_gives_its_saved_value_even_if_that_is_empty(read):
    computed = edited(FORMULA, b"<f>A3*2</f><v />", b"<f>A3*2</f><v>6</v>")
    assert read(computed, b="float").columns["b"].tolist() == [2, 6, 6]
    empty = edited(FORMULA, b'<c r="B3">', b'<c r="B3" t="str">')
    assert np.isnan(read(empty, b="float").columns["b"]).tolist() == [False, True, False]


def test_a_merged_cell_counts_in_each_of_its_rows(read):
    frame = pd.DataFrame({"home": ["own", "own", "own", "rent", "rent"], "id": range(5), "age": [20, 30, None, 50, 60]})
    content = io.BytesIO()
    frame.set_index(["home", "id"]).to_excel(content)
    columns = read(content.getvalue(), home="text", age="float").columns
    assert columns["home"].tolist() == frame["home"].tolist()
    np.testing.assert_array_equal(columns["age"], frame["age"])


@pytest.mark.parametrize(
    ("records", "order"),
    [(["ac", "abc"], "abc"), (["cd", "bd", "ad", "bc", "ab"], "abcd"), (["abc", "cba"], "abc"), (["ba", "abc"], "bac")],
)
def test_a_key_that_records_leave_out_keeps_its_place(records, order):
    table = open_table([dict.fromkeys(keys, 1) for keys in records], Request([], Config(), Limits()))
    assert table.names == list(order)


def test_json_that_only_a_strict_parser_refuses_is_read_across_its_blocks(read):
    record = '{"a": NaN, "b": "NaN, ] \\" Infinity", "id": %s, "note": "cut \\ud83d", "far": -Infinity},\n' % (
        "9" * 4000
    )
    columns = read(f"[{record * 40}]", a="float", b="text").columns
    assert np.isnan(columns["a"]).all()
    assert columns["b"].tolist() == ['NaN, ] " Infinity'] * 40


def test_half_an_emoji_is_refused_where_it_is_read_and_a_long_id_keeps_its_digits(read):
    content = '[{"a": "x\\ud83d", "b": 12345678901234567890123}, {"a": "y", "b": 1}]'
    with pytest.raises(DataError, match=r"row 1, column 'a'.*is not text"):
        read(content, a="text")
    assert read(content, b="text").columns["b"].tolist() == ["12345678901234567890123", "1"]
