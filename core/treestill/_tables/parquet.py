"""Opens a Parquet file, or the parts of one table."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from treestill._base.errors import DataError, TreestillError
from treestill._base.wording import listed, quoted
from treestill._tables.files import File, size_of
from treestill._tables.names import refuse_duplicates
from treestill._tables.raw import Body, RawTable, Request

_BYTES_PER_CELL = 8
_CELLS_PER_CHUNK = 500_000
_BYTES_PER_CHUNK = 2**28


def open_parquet(parts: Mapping[str, File], request: Request) -> RawTable:
    packed, rows, size = sum(map(size_of, parts.values())), 0, 0
    names: list[str] = []
    for part, file in parts.items():
        with _reading(), pq.ParquetFile(file) as opened:
            metadata, schema = opened.metadata, opened.schema_arrow
            own = [name.strip() for name in schema.names]
            refuse_duplicates(own, "The Parquet file")
            own = [name for name in dict.fromkeys([*own, *_partition(part)]) if name]
            if unshared := sorted({*own} ^ {*(names := names or own)}):
                raise DataError(f"The Parquet parts are not of one table: only some have {listed(unshared)}.")
            rows += metadata.num_rows
            size += sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
            request.check_shape(rows, len(schema.names))
            request.check_unpacked(size, packed, rows * len(names))
            index = [name for name in (schema.pandas_metadata or {}).get("index_columns", []) if isinstance(name, str)]

    def chunks(features: Sequence[str], others: Sequence[str]) -> Iterator[Body]:
        wanted, first, size = list(dict.fromkeys([*features, *others])), 1, 0
        # Run lengths and dictionaries hide a column's size from the metadata, so it is counted here too.
        request.check_size(rows * len(wanted) * _BYTES_PER_CELL, "unpacks to")
        for part, file in parts.items():
            constants = _partition(part)
            for batch in _batches(file, wanted, request):
                size += sum(map(_unpacked_size, batch.columns))
                request.check_unpacked(size, packed, (first - 1 + len(batch)) * len(wanted))
                cells = {name: pa.repeat(constants[name], len(batch)) for name in wanted if name in constants}
                cells |= {name.strip(): _plain(batch[name]) for name in batch.column_names}
                yield Body(cells, range(first, first := first + len(batch)))

    return RawTable(names, chunks, index_names=index)


def _partition(part: str) -> dict[str, pa.Scalar]:
    """Hive and Spark keep the columns that a table is partitioned by in its folders' names, as in year=2024."""
    pairs = (map(unquote, folder.split("=", 1)) for folder in part.split("/")[:-1] if "=" in folder)
    return {name: pa.scalar(None if text == "__HIVE_DEFAULT_PARTITION__" else text) for name, text in pairs}


def _batches(file: File, wanted: Sequence[str], request: Request) -> Iterator[pa.RecordBatch]:
    """Text stays in its dictionary until it has been measured."""
    with _reading():
        metadata = pq.read_metadata(file)
        fields = [field for field in metadata.schema.to_arrow_schema() if field.name.strip() in wanted]
        for field in fields:
            if pa.types.is_nested(field.type):
                raise DataError(f"Column {quoted(field.name)} holds lists or records. Give each value its own column.")
        names = [field.name for field in fields]
        width = sum(column.length for column in metadata.schema if column.path in names)  # Of fixed-length bytes.
        request.check_unpacked(width * metadata.num_rows, size_of(file), metadata.num_rows * len(names))
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        stored = (group.column(position) for group in groups for position in range(group.num_columns))
        # Arrow reads these into no dictionary, and any of their cells may repeat all that is stored.
        deltas = [
            (column.path_in_schema, column.total_uncompressed_size)
            for column in stored
            if column.path_in_schema in names and {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"} & {*column.encodings}
        ]
        most = min([_CELLS_PER_CHUNK // len(wanted), *(16 + _BYTES_PER_CHUNK // (size + 1) for _, size in deltas)])
        coded = [name for name in names if name not in dict(deltas)]
        with pq.ParquetFile(file, read_dictionary=coded, buffer_size=2**16, pre_buffer=False) as opened:
            yield from opened.iter_batches(max(most, 1), columns=names, use_threads=False)


def _unpacked_size(values: pa.Array) -> int:
    if pa.types.is_dictionary(values.type) and not pa.types.is_primitive(values.type.value_type):
        with _reading():
            return pc.sum(pc.take(pc.binary_length(values.dictionary), values.indices)).as_py() or 0
    return values.nbytes


def _plain(values: pa.Array) -> pa.Array:
    with _reading():
        values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
        values.validate(full=True)
        if pa.types.is_temporal(values.type):
            pc.unique(values).to_pylist()  # Fails on dates that Python cannot hold.
    return values


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except TreestillError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise DataError("The Parquet file is damaged, incomplete or encrypted. Write it again.") from error
