"""Any input is read or refused with one of our own errors, and what was written is what is read."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from treestill import Limits, TreestillError
from treestill._tables.column import Column
from treestill._tables.instances import InstanceReader

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
FRAME = pd.DataFrame({"a": [1.5, None, 3], "b": ["x", "y", None], "c": [True, False, True]})
PIECES = st.sampled_from(
    [*'abc,;\t|"\n\r .-e019{}[]:\0é', "a,b,c\n", "1,234", "NA", "true", "Total", '{"a":', "\ufeff"]
)
NUMERALS = st.text("0123456789.,-+e '", max_size=9)
CELLS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | NUMERALS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=4,
)


def outcome(action):
    try:
        return action()
    except TreestillError as error:
        assert str(error).encode()
        return None


def read_or_refuse(read, source):
    if table := outcome(lambda: read(source, a="float", b="text", c="boolean")):
        assert len({len(values) for values in table.columns.values()}) == 1
        assert table.columns["a"].dtype == np.float64
        assert all(isinstance(cell, str | None) for cell in table.columns["b"])


@seeded
@given(st.sampled_from(["", "a,b,c\n", "a;b;c\n"]), st.lists(PIECES, max_size=30))
def test_any_text(read, header, pieces):
    read_or_refuse(read, header + "".join(pieces))


@seeded
@given(st.lists(st.fixed_dictionaries(dict.fromkeys("abc", CELLS)), max_size=3) | CELLS)
def test_any_json_and_the_same_in_memory(read, document):
    read_or_refuse(read, json.dumps(document))
    read_or_refuse(read, document)


@pytest.mark.parametrize("method", ["to_csv", "to_json", "to_parquet", "to_excel"])
def test_damaged_files(read, method):
    content = io.BytesIO()
    getattr(FRAME, method)(content)
    generator = np.random.default_rng(0)
    for _ in range(200):
        damaged = np.frombuffer(content.getvalue(), np.uint8).copy()
        damaged[generator.integers(len(damaged), size=2)] = generator.integers(256, size=2)
        read_or_refuse(read, damaged.tobytes()[: None if generator.random() < 0.9 else len(damaged) // 2])


@seeded
@given(
    st.lists(
        st.tuples(st.floats(allow_nan=False, allow_infinity=False), st.text('xY7,;"\n\t é', min_size=1)), max_size=6
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
)
def test_what_was_written_is_read(read, rows, separator, mark):
    rows = [(0.5, "first"), *((number, f"{text}.") for number, text in rows)]
    content = io.StringIO()
    writer = csv.writer(content, delimiter=separator)
    writer.writerows([("a", "b"), *((repr(number).replace(".", mark), text) for number, text in rows)])
    table = read(content.getvalue(), a="float", b="text")
    assert list(zip(table.columns["a"], table.columns["b"], strict=True)) == rows


@seeded
@given(CELLS, st.sampled_from(["float", "integer", "boolean", "text"]))
def test_an_instance_is_read_as_a_table_of_one_row_is(read, cell, kind):
    reader = InstanceReader([Column(name="a", type=kind, is_flag=True)], Limits())
    batch, table = outcome(lambda: reader.read([{"a": cell}])), outcome(lambda: read([{"a": cell}], a=kind))
    assert (batch is None) == (table is None)
    if batch:
        np.testing.assert_array_equal(batch.columns["a"], table.columns["a"], strict=True)
