import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from treestill import ConfigError, LimitError, Limits

FRAME = pd.DataFrame(np.ones((50, 4)), columns=list("abcd"))


def saved(write):
    content = io.BytesIO()
    write(content)
    return content.getvalue()


SOURCES = {
    "csv": lambda frame: frame.to_csv(index=False),
    "json": lambda frame: frame.to_json(orient="records"),
    "parquet": lambda frame: frame.to_parquet(),
    "xlsx": lambda frame: saved(lambda file: frame.to_excel(file, index=False)),
    "frame": lambda frame: frame,
}


@pytest.mark.parametrize("kind", SOURCES)
def test_rows_and_columns(read, kind):
    source = SOURCES[kind](FRAME)
    assert len(read(source, limits=Limits(table_rows=50, table_columns=4), a="float").columns["a"]) == 50
    with pytest.raises(LimitError, match="limit of 49 rows"):
        read(source, limits=Limits(table_rows=49), a="float")
    with pytest.raises(LimitError, match="4 columns, and the limit is 3"):
        read(source, limits=Limits(table_columns=3), a="float")


@pytest.mark.parametrize(("start", "row"), [("a,b\n", "1,2\n"), ("[", '{"a": 1},'), ("", '{"a": 1}\n')])
def test_reading_stops_at_the_row_limit(read, start, row):
    with pytest.raises(LimitError, match="limit of 10 rows"):
        read((start + row * 400_000).encode() + b"\xff is never reached", limits=Limits(table_rows=10), a="float")


def test_a_large_file_is_refused_by_its_size(read, tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(2**31)
    with pytest.raises(LimitError, match="is 2 GB, and the limit is 1 GB"):
        read(tmp_path / "large", a="float")


@pytest.mark.parametrize(
    ("kind", "cells"), [("xlsx", [1] * 5000), ("parquet", [1] * 100_000), ("parquet", ["long " * 200] * 1000)]
)
def test_unpacked_size_counts(read, kind, cells):
    content = SOURCES[kind](pd.DataFrame({"a": cells}))
    assert len(content) < 100_000
    with pytest.raises(LimitError, match="unpacks to"):
        read(content, limits=Limits(table_bytes=100_000), a="text")


def test_a_stray_cell_in_a_sheets_far_corner_costs_little(read):
    book = openpyxl.Workbook()
    for row in [["a", "b"], [1, 2], [3, 4]]:
        book.active.append(row)
    book.active["XFD100000"] = " "
    assert read(saved(book.save), a="float").columns["a"].tolist() == [1, 3]


def test_an_endless_line_is_not_held(read):
    with pytest.raises(LimitError, match="Line 1 is longer"):
        read("a," * 2**20, limits=Limits(table_columns=5), a="float")


def test_a_limit_must_be_positive():
    with pytest.raises(ConfigError, match="table_rows"):
        Limits(table_rows=0)


def test_blank_rows_and_line_breaks_in_cells_do_not_count_as_rows(read):
    content = "Title\n\na,b\n" + '1,"one\nmore"\n,\n' * 10
    assert len(read(content, limits=Limits(table_rows=10), a="float").columns["a"]) == 10


JSON_LAYOUTS = {
    **{name: lambda frame, name=name: frame.to_json(orient=name) for name in ("records", "columns", "index", "split")},
    "lines": lambda frame: frame.to_json(orient="records", lines=True),
    "wrapped": lambda frame: f'{{"rows": {frame.to_json(orient="records")}}}',
}


@pytest.mark.parametrize("layout", JSON_LAYOUTS)
def test_long_json_is_refused_before_its_end_is_reached(read, layout):
    awkward = ['a "quote", [and] {brackets},,,', "ends in a backslash\\", 'é,\\"]']
    content = JSON_LAYOUTS[layout](pd.DataFrame({"a": 1, "b": awkward * 5000}))
    assert len(read(content, limits=Limits(table_rows=15_000), a="float").columns["a"]) == 15_000
    undecodable = content.rstrip()[:-3] + "never reached"
    with pytest.raises(LimitError, match="limit of 14,000 rows"):
        read(undecodable, limits=Limits(table_rows=14_000), a="float")
