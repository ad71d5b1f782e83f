"""Opens a Parquet file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from treestill._base.errors import DataError, TreestillError
from treestill._tables.names import refuse_duplicates
from treestill._tables.raw import Body, RawTable, Request

_BYTES_PER_CELL = 8
_BATCH_ROWS = 8192
_CHUNK_ROWS = 2048


def open_parquet(path: Path, request: Request) -> RawTable:
    with _reading(), pq.ParquetFile(path) as file:
        metadata, schema = file.metadata, file.schema_arrow
        request.check_shape(metadata.num_rows, len(schema.names))
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        request.check_size(sum(group.total_byte_size for group in groups), "unpacks to")
        index = [name for name in (schema.pandas_metadata or {}).get("index_columns", []) if isinstance(name, str)]
        stored = {name.strip(): name for name in schema.names if name.strip()}
        refuse_duplicates([name.strip() for name in schema.names], "The Parquet file")

    def load(wanted: Sequence[str]) -> Body:
        batches = list(_batches(path, [stored[name] for name in wanted], metadata.num_rows, request))
        table = pa.Table.from_batches(batches) if batches else schema.empty_table()
        return Body({name: table[stored[name]] for name in wanted}, range(1, len(table) + 1))

    def chunks(features: Sequence[str], others: Sequence[str]) -> Iterator[Body]:
        wanted, first = list(dict.fromkeys([*features, *others])), 1
        for batch in _batches(path, [stored[name] for name in wanted], metadata.num_rows, request):
            yield Body({name: batch[stored[name]] for name in wanted}, range(first, first + len(batch)))
            first += len(batch)

    return RawTable(list(stored), load, chunks, index_names=index)


def _batches(path: Path, names: list[str], rows: int, request: Request) -> Iterator[pa.RecordBatch]:
    # Run lengths and dictionaries hide a column's size from the metadata, so it is counted here too.
    request.check_size(rows * len(names) * _BYTES_PER_CELL, "unpacks to")
    with _reading():
        schema = pq.read_schema(path)
        for name in names:
            if pa.types.is_nested(schema.field(name).type):
                raise DataError(f"Column '{name}' holds lists or records. Give each value a column of its own.")
        # A dictionary grows with its row group, which for a column of ids is as large as the column.
        options = {"buffer_size": 2**16, "pre_buffer": False} if request.in_chunks else {"read_dictionary": names}
        with pq.ParquetFile(path, **options) as file:
            size = 0
            for batch in file.iter_batches(
                _CHUNK_ROWS if request.in_chunks else _BATCH_ROWS, columns=names, use_threads=False
            ):
                size += sum(map(_unpacked_size, batch.columns))
                request.check_size(size, "unpacks to at least")
                batch.validate(full=True)
                for values in batch.columns:
                    if pa.types.is_temporal(values.type):
                        pc.unique(values).to_pylist()  # Fails on dates that Python cannot hold.
                yield batch


def _unpacked_size(values: pa.Array) -> int:
    if pa.types.is_dictionary(values.type) and not pa.types.is_primitive(values.type.value_type):
        return pc.sum(pc.take(pc.binary_length(values.dictionary), values.indices)).as_py() or 0
    return values.nbytes


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except TreestillError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise DataError("The Parquet file is damaged, incomplete or encrypted. Write it again.") from error
