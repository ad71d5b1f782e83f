"""A file read row by row gives what a table gives, and sets only its bad rows aside."""

import io
import json
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from treestill._base.config import Config
from treestill._base.errors import DataError, LimitError
from treestill._base.limits import Limits
from treestill._tables.column import Column
from treestill._tables.row_stream import RowStream

COLUMNS = [Column(name="x", type="float"), Column(name="n", type="integer"), Column(name="home", type="text")]


@pytest.fixture
def stream(tmp_path):
    def open_stream(content, config=None, limits=None, scores=()):
        (tmp_path / "upload").write_bytes(content.encode() if isinstance(content, str) else content)
        return RowStream(tmp_path / "upload", COLUMNS, Config.parse(config or {}), limits or Limits(), "id", scores)

    return open_stream


def saved(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


FORMS = {
    "csv": lambda frame: frame.to_csv(index=False),
    "excel csv": lambda frame: "\ufeff" + frame.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n"),
    "parquet": lambda frame: saved(frame.to_parquet),
    "xlsx": lambda frame: saved(lambda file: frame.to_excel(file, index=False)),
    "json": lambda frame: frame.to_json(orient="records"),
    "json split": lambda frame: frame.to_json(orient="split", indent=1),
    "jsonl": lambda frame: frame.to_json(orient="records", lines=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_rows_across_chunks(stream, form, monkeypatch):
    for size in ("grid_table._CELLS_PER_CHUNK", "records._CELLS_PER_CHUNK", "parquet._CELLS_PER_CHUNK"):
        monkeypatch.setattr(f"treestill._tables.{size}", 60)
    random, count = np.random.default_rng(0), 500
    frame = pd.DataFrame({"id": [f"{row:07}" for row in range(count)], "x": random.normal(size=count).round(3)})
    frame = frame.assign(n=random.integers(9, size=count), home=random.choice(["007", 'a,"b"\nc'], count))
    frame.loc[::7, "x"] = np.nan
    opened = stream(FORMS[form](frame))
    rows = list(opened)
    expected = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    assert [[row.id, *row.values] for row in rows] == expected
    first = 2 if form in ("csv", "excel csv", "xlsx") else 1
    assert (opened.count, [row.number for row in rows]) == (count, list(range(first, first + count)))


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("b,secret,1,own", "'x' is not a number"),
        ("b,yes,1,own", "'x' is not a number"),
        ("b,1e999,1,own", "'x' is not finite"),
        ("b,1,1.5,own", "'n' is not a whole number"),
        ('b,"41,000",1,own', "could group digits"),
        ('b,"0,5",1,own', "does not fit a decimal point"),
        ("b,1,1,secret\0", "'home' holds a NUL"),
        ("b,1,1", "3 cells where the header has 4"),
        ("b,1,1,own,secret", "5 cells where the header has 4"),
        ('b,1,1,"secret', "cannot be split"),
        ('b,"1"secret,1,own', "cannot be split"),
        (f"{'b' * 257},1,1,own", "is no id"),
    ],
)
@pytest.mark.parametrize("later", ["own", '"own"'])
def test_a_bad_row_is_set_aside_by_number_without_its_values(stream, line, fault, later):
    rows = list(stream(f"id,x,n,home\na,0.5,1,own\n{line}\nc,1.5,2,own\nd,2.5,3,{later}\n"))
    assert [(row.number, row.id) for row in rows if not row.fault] == [(2, "a"), (4, "c"), (5, "d")]
    assert rows[1].number == 3 and fault in rows[1].fault and "secret" not in rows[1].fault


def test_a_bad_line_of_json_is_set_aside(stream):
    good = json.dumps({"id": 7, "x": 1, "n": 2, "home": "own"})
    lines = [good, good[:-5], "[1]", good, good.replace('"own"', "[1]"), good.replace("7", "1e17"), good]
    rows = list(stream("\n".join(lines)))
    assert [row.number for row in rows if row.fault] == [2, 3, 5, 6]
    assert {row.id for row in rows if not row.fault} == {"7"}


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (pa.array([2**64 - 1, None], pa.uint64()), ["18446744073709551615", None]),
        (pa.array([Decimal(10**30 + 1), Decimal(7)]), [str(10**30 + 1), "7"]),
        (pa.array(["007", None]).dictionary_encode(), ["007", None]),
        (pa.array([UUID(int=7).bytes, None], pa.uuid()), [str(UUID(int=7)), None]),
        (pa.array([123456789.0, 42.0], pa.float32()), ["rejected", "42"]),
        (pa.array([b"\xff", b"a"]), ["rejected", "a"]),
    ],
)
def test_a_parquet_id_is_kept_exactly_or_its_row_is_set_aside(stream, ids, expected):
    table = pa.table({"id": ids, "x": [1, 2], "n": [1, 2], "home": ["own", "own"]})
    rows = stream(saved(lambda file: pq.write_table(table, file)))
    assert ["rejected" if row.fault else row.id for row in rows] == expected
    assert len(rows.warnings) == expected.count(None)


def test_the_decimal_mark_is_the_whole_files_however_late_it_shows(stream):
    rows = list(stream("id;x;n;home\n" + "a;1,250;1;own\n" * 15_000 + "b;0,5;1;own\n"))
    assert (rows[0].values[0], rows[-1].values[0]) == (1.25, 0.5)
    assert "could group digits" in next(iter(stream("id;x;n;home\na;1,250;1;own\n"))).fault


def test_scores_are_whole_or_absent(stream):
    rows = list(stream("id,x,n,home,p,q\na,1,1,own,0.25,0.75\nb,1,1,own,,\nc,1,1,own,1,\n", scores=["p", "q"]))
    assert [row.scores for row in rows[:2]] == [[0.25, 0.75], None]
    assert "'q' is empty" in rows[2].fault


def test_a_fault_of_the_file_is_raised_before_any_row_is_given(stream):
    rows = "a,1,1,own\n" * 5000
    with pytest.raises(DataError, match="not UTF-8"):
        stream(f"id,x,n,home\n{rows}b,1,1,café\n".encode("cp1252"))
    with pytest.raises(DataError, match="no column 'id'"):
        stream(f"key,x,n,home\n{rows}")
    with pytest.raises(LimitError, match="Split it"):
        stream(f"id,x,n,home\n{rows}", limits=Limits(table_rows=4999))


def test_no_row_at_the_edge_is_dropped_unseen(stream):
    rows = list(stream("id,x,n,home\na,,,\nb,1,1,own\nc,2,2,own\nd,,,\n"))
    assert [(row.id, bool(row.fault)) for row in rows] == [("a", True), ("b", False), ("c", False), ("d", True)]
    opened = stream("id,x,n,home\na,1,1,own\nb,2,2,own\nTotal,3,3,\nMean,1.5,2,\nSource: us,,,\n")
    assert (opened.count, [row.number for row in opened if row.fault]) == (5, [4, 5, 6])
    sorted_by_id = stream("Report 7\na,1,1,own\nid,x,n,home\nz,2,2,own\n")
    assert [(row.number, bool(row.fault)) for row in sorted_by_id] == [(2, True), (4, False)]
    assert not next(iter(stream("id,x,n,home,p\na,,,,0.5\n", scores=["p"]))).fault


@pytest.mark.parametrize(("levels", "rejected"), [(["Good", "Average"], []), (["Good"], [3])])
def test_a_last_row_whose_level_is_average_is_data(tmp_path, levels, rejected):
    (path := tmp_path / "upload").write_text("home,x,n,Prediction ID\nGood,1,1,07\nAverage,2,2,08\n")
    features = [{"name": "home", "kind": "categorical", "levels": levels}]
    rows = list(RowStream(path, COLUMNS, Config(), Limits(), features=features))
    assert [row.number for row in rows if row.fault] == rejected and [row.id for row in rows][:1] == ["07"]


@pytest.mark.parametrize("key", ["hmoe", "Home", "tenure"])
def test_a_misspelt_key_is_refused_and_a_null_that_was_left_out_is_not(stream, read, key):
    good = {"id": "a", "x": 1, "n": 2, "note": "", "home": "own"}
    gap = {name: value for name, value in good.items() if name != "home"}
    lines = "\n".join(map(json.dumps, [good, good, gap | {key: "own"}, gap, good]))
    rows = list(stream(lines))
    assert [row.number for row in rows if row.fault] == [3] and rows[3].values == (1, 2, None)
    with pytest.raises(DataError, match="Row 3"):
        read(lines, x="float", home="text")


def test_the_order_of_a_file_with_no_header_is_not_guessed(tmp_path):
    (path := tmp_path / "upload").write_text("1,2\n3,4\n")
    with pytest.raises(DataError, match="no header"):
        RowStream(path, COLUMNS[:2], Config(), Limits())
    unnamed = [Column(name=name, type="float") for name in ("x0", "x1")]
    assert RowStream(path, unnamed, Config(), Limits()).count == 2
