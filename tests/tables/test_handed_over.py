"""Files as warehouses, Spark and R hand them over, and small ones that would unpack to gigabytes."""

import bz2
import csv
import gzip
import io
import lzma
import random
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.tables.test_hidden_gaps import workbook
from tests.tables.test_row_stream import COLUMNS, saved
from treestill import DataError, LimitError, Limits
from treestill._base.config import Config
from treestill._tables import FileChunk, RowStream, delimited
from treestill._tables.raw import Request
from treestill._tables.sources import open_table
from treestill_service._transport import _as_one_file

FRAME = pd.DataFrame({"x": [0.5, 1.5, 2.5], "n": [1, 2, 3], "home": ["own", "own", "rent"]})
CSV = FRAME.to_csv(index=False).encode()


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


@pytest.fixture
def opened(tmp_path):
    def open_stream(content, **options):
        (tmp_path / "upload").write_bytes(content.encode() if isinstance(content, str) else content)
        return RowStream(tmp_path / "upload", COLUMNS, Config(), Limits(), **options)

    return open_stream


PACKERS = [gzip.compress, bz2.compress, lzma.compress, lambda content: pa.compress(content, "zstd", asbytes=True)]


@pytest.mark.parametrize("pack", [*PACKERS, lambda content: zipped({"a/rows": content, "__MACOSX/._rows": b"\0"})])
def test_a_compressed_table_is_read_within_the_limits(read, pack):
    excel = saved(lambda file: FRAME.to_excel(file, index=False))
    for content in (b"\xef\xbb\xbf" + CSV, FRAME.to_parquet(), FRAME.to_json(orient="records").encode(), excel):
        assert read(pack(content), n="float").columns["n"].tolist() == [1, 2, 3]
    with pytest.raises(LimitError, match="unpacks to"):
        read(pack(CSV * 1000), limits=Limits(table_bytes=10_000), n="float")
    with pytest.raises(DataError, match="damaged"):
        read(pack(CSV)[:-9], n="float")


def test_parquet_parts_are_one_table_in_a_folder_or_as_the_client_sends_them(read, tmp_path):
    FRAME.to_parquet(folder := tmp_path / "parts", partition_cols=["home"])
    (folder / "_SUCCESS").touch()
    with _as_one_file(folder) as file:
        file.seek(0)
        for source in (folder, file.read()):
            pd.testing.assert_frame_equal(
                pd.DataFrame(read(source, x="float", home="text").columns), FRAME[["x", "home"]]
            )
    FRAME[["x"]].to_parquet(folder / "other.parquet")
    with pytest.raises(DataError, match="only some have 'home', 'n'"):
        read(folder, x="float")
    (folder / "notes.txt").write_text("secret")
    with pytest.raises(DataError, match=r"notes\.txt"):
        read(folder, x="float")
    with _as_one_file(folder) as file:
        assert zipfile.ZipFile(file).read("notes.txt") == b""


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!\x9e", "SAS transport"),
        (b"\0" * 12 + b"\xc2\xea\x81\x60", "SAS data set"),
        (b"$FL2@(#) IBM SPSS", "SPSS"),
        *((saved(lambda file, v=version: FRAME.to_stata(file, version=v)), "Stata") for version in (114, 118)),
        (gzip.compress(b"X\n\0\0\0\3", mtime=0), "R data"),
        (zipped({"a.csv": CSV, "b.csv": CSV}), "Send one table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_named(read, content, kind):
    with pytest.raises(DataError, match=kind):
        read(content, x="float")


@pytest.mark.parametrize(
    ("lines", "homes"),
    [
        (["x,n,home", r'1,1,"a \"b\", c\\"', r'1,1,"27\""', r"1,1,C:\d"], ['a "b", c\\', '27"', r"C:\d"]),
        (["x,n,home", r'1,1,"C:\d\"', r'1,1,"\""a"'], ["C:\\d\\", r"\"a"]),
        (['"x"\t"n"\t"home"', '"9"\t1\t1\t"a"', '"2"\t1\t1\t"b"'], ["a", "b"]),
        (['"x" "n" "home"', '"9" 1 1 "a b"', '"9.1" 1 1 "b"'], ["a b", "b"]),
        (["x,n,home,note", "1,1,a,\0", "1,1,b,"], ["a", "b"]),
    ],
)
def test_dialects(opened, lines, homes):
    assert [row.values for row in opened("\n".join(lines))] == [(1, 1, home) for home in homes]


def test_a_stray_separator_in_every_row_is_not_taken_for_row_names(opened):
    assert all(row.fault for row in opened("n,x,home\n7,1,5,own\n9,2,5,own\n"))


@pytest.mark.parametrize("name", ['a"|b', '"|"', 'a|"b"', 'a";b'])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_separator_inside_quotes_is_none(tmp_path, name, quoting):
    FRAME.assign(**{name: name}).to_csv(path := tmp_path / "upload", index=False, quoting=quoting)
    assert open_table(path, Request([], Config(), Limits())).names == [*FRAME, name]


@pytest.mark.parametrize("seed", range(6))
def test_arrow_and_python_split_a_file_alike(opened, monkeypatch, seed):
    choice = random.Random(seed).choice
    odd = ["", ",,,", " , ,,", "id,x,n,home", 'a,1,1,"open', "a,1,1", 'a,1,1,"two\nlines"', 'a,"1,5",1,own', "a,NA,1, "]
    usual = ["a,0.5,1,own", '"b","",2,"r,""ent"""', ",-0,3,é"]
    lines = [choice(usual if choice(range(300)) else odd) for _ in range(3000)]
    content = choice(["\n", "\r\n"]).join(["Title", "id,x,n,home", *lines, "Total,1,2,"])
    monkeypatch.setattr(delimited, "_FIRST_BLOCK", 2**9)
    monkeypatch.setattr(delimited, "_BLOCK", 2**11)
    runs, split = [], delimited._Splitter._regular_run
    monkeypatch.setattr(delimited._Splitter, "_regular_run", lambda *given: runs.append(split(*given)) or runs[-1])
    chunks = list(opened(content, id_column="id").chunks(700))
    assert any(runs) and {len(chunk) for chunk in chunks[:-1]} == {700}
    monkeypatch.setattr(delimited._Splitter, "_regular_run", lambda *_: None)
    expected = list(opened(content, id_column="id"))
    assert [row for chunk in chunks for row in FileChunk.from_bytes(chunk.to_bytes()).rows()] == expected
    assert "total" in expected[-1].fault


@pytest.mark.parametrize(("rows", "length"), [(100, 20_000_000), (2000, 99_000)])
def test_a_long_level_that_many_rows_share_is_refused_before_it_is_unpacked(opened, rows, length):
    home = pa.DictionaryArray.from_arrays(np.zeros(rows, "int32"), ["a" * length])
    table = pa.table({"x": np.ones(rows), "n": np.ones(rows), "home": home})
    with pytest.raises(LimitError, match="unpacks to"):
        opened(saved(lambda file: pq.write_table(table, file, compression="zstd", store_schema=False)))


@pytest.mark.parametrize(("end", "tag"), [(b"</row>", b"<c/>"), (b"</cellXfs>", b"<xf/>")])
def test_a_workbook_of_countless_empty_cells_or_styles_is_refused(opened, end, tag):
    with zipfile.ZipFile(io.BytesIO(workbook(["x", "n", "home"], [1, 1, "own"]))) as book:
        members = {name: book.read(name).replace(end, tag * 500_000 + end, 1) for name in book.namelist()}
    with pytest.raises(LimitError, match="than Excel allows"):
        opened(zipped(members))


@pytest.mark.parametrize("scores", [None, [0.25, 0.75], ["yes"]])
def test_a_part_that_the_last_release_stored_opens_with_its_rows(scores):
    rows = [(2, "a", (), None, "bad"), (3, None, (1, None, True, "own"), scores, None)]
    rows.append((5, "c", (0.5, None, None, None), None, None))
    for some in (rows, rows[:1]):
        assert FileChunk.from_bytes(FileChunk.from_rows(some).to_bytes()).rows() == some
