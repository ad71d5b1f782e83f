"""Cells and headers are read one way, or refused with their place."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest

from treestill import ConfigError, DataError

HOME = {"type": "text", "known_levels": ["own", "rent", "07", "NA", "None"]}


def lines(*rows):
    return "\n".join(rows) + "\n"


def workbook(**sheets):
    content = io.BytesIO()
    with pd.ExcelWriter(content, engine="openpyxl") as writer:
        for name, columns in sheets.items():
            pd.DataFrame(columns).to_excel(writer, sheet_name=name, index=False)
    return content.getvalue()


@pytest.mark.parametrize("word", ["", " ", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "None", "#N/A", "?", "-"])
def test_spellings_of_missing(read, word):
    np.testing.assert_array_equal(read(lines("a,b", f"{word},x", "2,x"), a="float").columns["a"], [np.nan, 2])


@pytest.mark.parametrize("words", ["true false", "TRUE FALSE", "Yes No", "y n", "T F", "1 0", "1.0 0.0"])
def test_spellings_of_booleans(read, words):
    table = read(lines("a,b", *(f"{word},{word}" for word in words.split())), a="boolean", b="integer")
    assert (table.columns["a"].tolist(), table.columns["b"].tolist()) == ([True, False], [1, 0])
    assert table.columns["a"][0] is True


def test_text_stays_as_it_is_spelled(read):
    table = read(lines("home,n", "07,1", "NA,1", "None,1", ",1"), home=HOME)
    assert (table.columns["home"].tolist(), table.warnings) == (["07", "NA", "None", None], [])


def test_typed_cells_become_levels(read):
    cells = [3, 3.0, 2.5, True, None, pd.Timestamp("2024-05-03")]
    assert read({"a": cells}, a="text").columns["a"].tolist() == ["3", "3", "2.5", "true", None, "2024-05-03"]
    known = {"type": "text", "known_levels": ["True", "3.0"]}
    assert read({"a": [True, "TRUE", 3]}, a=known).columns["a"].tolist() == ["True", "True", "3.0"]


@pytest.mark.parametrize(("level", "known"), [("Rent", "rent"), ("rent ", "rent"), ("7", "07"), ("rented", "rent")])
def test_an_unknown_level_is_kept_and_named_beside_the_known_one(read, level, known):
    table = read(lines("home,n", f"{level},1", "own,1"), home=HOME)
    assert table.columns["home"][0] == level
    assert f"'{level}' (it knows '{known}')" in table.warnings[0]


def test_identifiers_are_counted_and_not_copied_into_a_warning(read):
    (warning,) = read({"home": [f"person{index}" for index in range(100)]}, home=HOME).warnings
    assert "100 levels" in warning
    assert "person" not in warning


@pytest.mark.parametrize(
    ("content", "config", "expected"),
    [
        (lines("a;b", "1,234;2,5"), {}, 1.234),
        (lines("a;b", "1.234;2.5"), {}, 1.234),
        (lines("a,b", "1.234,2"), {}, 1.234),
        (lines("a;b", "1.234;2", "1.234,5;2"), {}, 1234),
        (lines("a,b", '"1,234",2', '"1,234,567",2'), {}, 1234),
        (lines("a;b", "−1\u202f234,5;2"), {}, -1234.5),
        (lines("a;b", "1,234;2"), {"decimal": ","}, 1.234),
        (lines("a;b", "1,234;2"), {"decimal": "."}, 1234),
    ],
)
def test_decimal_marks(read, content, config, expected):
    assert read(content, config, a="float", b="float").columns["a"][0] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines("a,b", "1,2", "", "many,2"), "row 4, column 'a': 'many' is not a number"),
        (lines("a,b", "30,2", "yes,2"), "row 3, column 'a': 'yes' is not a number"),
        (lines("a,b", "12%,2"), "'12%' is not a number"),
        (lines("a,b", "0x10,2"), "'0x10' is not a number"),
        (lines("a,b", "1_000,2"), "'1_000' is not a number"),
        (lines("a,b", "1,2.5"), "row 2, column 'b': '2.5' is not a whole number"),
        (lines("a,b", '"1,234",2'), "row 2, column 'a': '1,234' could be 1.234 or 1234.*decimal"),
        (lines("a,b", "0.5,2", '"1,234",2'), "row 3, column 'a': '1,234' could be"),
        (lines("a;b", "1,234;2"), "'1,234' could be"),
        (lines("a;b", "1.234;2"), "'1.234' could be"),
        (lines("a;b", "0,5;2", "1.234;2"), "'1.234' could be"),
        (lines("a;b", "0,5;2", "0,6;2", "0.7;2"), "row 4, column 'a': '0.7' does not fit a decimal comma.*'0,5'"),
        (lines("a,b", "1,2", "1,5,2"), "Row 3: It has 3 cells where the header has 2"),
        (lines("a,b", "1,2", "1"), "Row 3.*has 1 cell"),
        (lines("a,b,c", '1,2,"open', "3,4,x"), "Row 2.*Close each quote"),
        (lines("a,b,a", "1,2,3"), "duplicate name 'a', in columns 1 and 3"),
        (lines("A,b,_a", "1,2,3"), "'A', '_a' could each be 'a'"),
        (lines("a,b"), "no rows"),
        ("", "empty"),
        ('[{"a": 1, "b": 2, "a": 3}]', "duplicate name 'a'"),
        ('[{"a": 1, "b": 2}, {"a": [1], "b": 2}]', r"row 2, column 'a': '\[1\]' is not a number"),
        ('[{"a": 1, "b": 2},\n{"a": 1, "b"', "not valid JSON on line 2"),
        ('{"a": 1, "b": 2}\n{"a": \'x\'}\n{"a": 2}\n', "not valid JSON on line 2"),
        ('{"a": 1, "b": 2}\n{"a": 1, "b": 2}\n"oops', "not valid JSON on line 3"),
        ("[[1, 2]]", "not a record"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0)[:-6], "damaged"),
        (b"PAR1\x15\x04cut", "Parquet file is damaged"),
        (b"PK\x03\x04cut", "workbook is damaged"),
    ],
)
def test_what_is_refused(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content, a="float", b="integer")


def test_a_missing_column_is_named_with_the_nearest(read):
    with pytest.raises(DataError, match=r"no column 'income'\. The nearest name is 'incom'"):
        read(lines("age,incom", "1,2"), age="float", income="float")


def test_an_exact_name_beats_a_similar_one(read):
    assert read(lines("Age,age", "1,2"), age="float").columns["age"].tolist() == [2]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_the_config_names_it(read, encoding):
    content = lines("town,n", "Zürich,1").encode(encoding)
    with pytest.raises(DataError, match=r'Save it as UTF-8.*"encoding"'):
        read(content, town="text")
    assert read(content, {"encoding": encoding}, town="text").columns["town"].tolist() == ["Zürich"]


def test_a_late_byte_that_does_not_decode(read):
    with pytest.raises(DataError, match="not UTF-8 text: the byte 0xfc"):
        read(lines("town,n", *["Bern,1"] * 20_000, "Zürich,1").encode("cp1252"), town="text")


@pytest.mark.parametrize("encoding", ["klingon", "base64"])
def test_an_unknown_encoding(read, encoding):
    with pytest.raises(ConfigError, match="not a text encoding"):
        read(lines("a", "1"), {"encoding": encoding}, a="float")


def test_what_is_skipped_is_said(read):
    table = read(
        lines("Report", "id,a,b,c", ",-,-,", "1,1,2,3", "2,4,5,6", "Total,5,7,9", "Source: us,,,"),
        a="float",
        b="float",
        c="float",
    )
    assert table.columns["a"].tolist() == [1, 4]
    titles, notes, total = table.warnings
    assert "starts in row 2" in titles
    assert "2 rows at the edge" in notes
    assert "Row 6, labelled 'Total'" in total


def test_row_names_as_r_writes_them(read):
    assert read(lines('"a"\t"b"', '"1"\t5\t6', '"2"\t7\t8'), a="float").columns["a"].tolist() == [5, 7]


def test_a_key_absent_from_some_records_is_missing_and_is_said(read):
    table = read('{"b": 1}\n{"a": 2, "b": 1}\n{"b": 1}\n', a="float")
    np.testing.assert_array_equal(table.columns["a"], [np.nan, 2, np.nan])
    assert "absent from 2 records" in table.warnings[0]


def test_sheets(read):
    rows = {"a": [1, 2, 3], "b": [0, 0, 0]}
    content = workbook(old=rows, new=rows | {"a": [4, 5, 6]})
    with pytest.raises(ConfigError, match=r"'old', 'new'.*{.sheet.: .old.}"):
        read(content, a="float")
    assert read(content, {"sheet": "new"}, a="float").columns["a"].tolist() == [4, 5, 6]


@pytest.mark.parametrize("cell", ["#DIV/0!", pd.Timestamp("2024-05-03")])
def test_a_workbooks_error_or_date_is_no_number(read, cell):
    with pytest.raises(DataError, match=r"row 3, column 'a'.*is not a number"):
        read(workbook(rows={"a": [1, cell], "b": [1, 2]}), a="float")


def test_group_and_target_columns(read):
    config = {"group_by": ["zip", "region"], "target": "paid"}
    table = read(lines("a,zip,paid", "1,07,1", "2,12,0"), config, a="float")
    assert {name: values.tolist() for name, values in table.extra.items()} == {"zip": ["07", "12"], "paid": [1, 0]}
    assert "no column 'region'" in table.warnings[0]


def test_numbers_can_be_column_names(read):
    assert read(lines("2019,2020", "5,6"), **{"2020": "float", "2019": "float"}).columns["2020"].tolist() == [6]
