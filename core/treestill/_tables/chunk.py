"""Some rows of a batch file, as typed columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from treestill._base.arrays import Columns, Indices, Mask, Value
from treestill._tables.column import FileRow
from treestill._tables.spellings import LARGEST_EXACT_INTEGER


def gaps_in(values: Any) -> Mask:
    gaps: Mask = np.isnan(values) if values.dtype.kind == "f" else np.equal(values, np.array(None))
    return gaps


def _typed(cells: Sequence[Value]) -> Any:
    return np.array(cells, dtype=np.float64 if {int, float} & {*map(type, cells)} else object)


@dataclass(frozen=True)
class FileChunk:
    """Each array has an entry for each row. A row with a fault has only gaps, and a fault quotes no cell."""

    numbers: Indices
    ids: Any
    columns: Columns
    scores: Any  # (rows, outputs) of numbers, (rows, 1) of labels, or None if the file has none.
    faults: Any

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def readable(self) -> Mask:
        return gaps_in(self.faults)

    def take(self, rows: Indices | Mask | slice) -> "FileChunk":
        return self._of([array[rows] for array in self._arrays()], [*self.columns])

    @classmethod
    def joined(cls, chunks: Sequence["FileChunk"]) -> "FileChunk":
        return cls._of([*map(np.concatenate, zip(*map(cls._arrays, chunks), strict=True))], [*chunks[0].columns])

    def with_faults(self, faults: Mapping[int, str]) -> "FileChunk":
        """Empty the rows with these numbers, but for their ids. A number that is not here yet is put in its place."""
        if not faults:
            return self
        numbers = np.union1d(self.numbers, [*faults])
        arrays: list[Any] = [numbers]
        for array in self._arrays()[1:]:
            arrays.append(np.full((len(numbers), *array.shape[1:]), None, array.dtype))
            arrays[-1][np.searchsorted(numbers, self.numbers)] = array
        faulty = np.searchsorted(numbers, [*faults])
        for array in arrays[3:]:
            array[faulty] = None
        arrays[2][faulty] = [*faults.values()]
        return self._of(arrays, [*self.columns])

    def cells(self) -> list[list[Value]]:
        """Return each row's values. A whole number is given as it was written, without a decimal point."""
        table = np.full((len(self), len(self.columns)), None)
        for cells, values in zip(table.T, self.columns.values(), strict=True):
            cells[:] = values
            if values.dtype.kind == "f":
                whole = (values == np.floor(values)) & (np.abs(values) <= LARGEST_EXACT_INTEGER)
                cells[whole], cells[np.isnan(values)] = values[whole].astype(np.int64), None
        return list(table.tolist())

    def rows(self) -> list[FileRow]:
        scores = [None] * len(self)
        if self.scores is not None:
            scores = [None if row[0] is None or row[0] != row[0] else row for row in self.scores.tolist()]
        rows = zip(self.numbers.tolist(), self.ids, map(tuple, self.cells()), scores, self.faults, strict=True)
        return [FileRow(*row[:2], fault=row[4]) if row[4] else FileRow(*row) for row in rows]

    def to_bytes(self) -> bytes:
        names = ["", "", "", *(f"={name}" for name in self.columns)]
        scores = [] if self.scores is None else [*self.scores.T]
        batch = pa.record_batch([*self._arrays()[: len(names)], *scores], names + [""] * len(scores))
        sink = pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
            writer.write(batch)
        return bytes(sink.getvalue())

    @classmethod
    def from_bytes(cls, content: bytes) -> "FileChunk":
        batch = pa.ipc.open_stream(content, options=pa.ipc.IpcReadOptions(use_threads=False)).read_next_batch()
        arrays = [np.array(array, object if pa.types.is_boolean(array.type) else None) for array in batch.columns]
        names = [name[1:] for name in batch.column_names if name]
        scores = arrays[3 + len(names) :]
        return cls._of([*arrays[: 3 + len(names)], *([np.column_stack(scores)] if scores else [])], names)

    @classmethod
    def from_rows(cls, stored: Sequence[Sequence[Any]]) -> "FileChunk":
        """Open a part as release 0.2 stored it. Its columns have no names, and one of gaps alone has no type."""
        rows = [FileRow(*row) for row in stored]
        read = [row for row in rows if not row.fault]
        columns = [*map(_typed, zip(*(row.values for row in read), strict=True))]
        width = max((len(row.scores or ()) for row in read), default=0)
        scores = [*map(_typed, zip(*(row.scores or [None] * width for row in read), strict=True))]
        arrays = [np.array([row.number for row in read], dtype=np.int64), *np.full((2, len(read)), None), *columns]
        chunk = cls._of(arrays + ([np.column_stack(scores)] if scores else []), [*map(str, range(len(columns)))])
        chunk = chunk.with_faults({row.number: row.fault for row in rows if row.fault})
        chunk.ids[:] = [row.id for row in rows]
        return chunk

    def _arrays(self) -> list[Any]:
        scores = [] if self.scores is None else [self.scores]
        return [self.numbers, self.ids, self.faults, *self.columns.values(), *scores]

    @classmethod
    def _of(cls, arrays: Sequence[Any], names: Sequence[str]) -> "FileChunk":
        numbers, ids, faults, *others = arrays
        scores = others[-1] if len(others) > len(names) else None
        return cls(numbers, ids, dict(zip(names, others, strict=False)), scores, faults)
