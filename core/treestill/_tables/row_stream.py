"""Reads a file of any length in chunks, by the rules for a table, and sets aside the rows that break them."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from treestill._base.config import Config
from treestill._base.errors import DataError
from treestill._base.limits import Limits
from treestill._base.wording import counted, quoted
from treestill._tables import spellings
from treestill._tables.cells import CellReader
from treestill._tables.chunk import FileChunk, gaps_in
from treestill._tables.column import Column, ColumnType, FileRow
from treestill._tables.names import absent_columns, match_names
from treestill._tables.numbers import Notation
from treestill._tables.raw import Body, Request
from treestill._tables.reading import find_features
from treestill._tables.sources import open_table
from treestill._tree.document import Feature

_USUAL_ID = "prediction_id"
_LONGEST_ID = 256
_BLANK = "It has nothing in any of the model's columns. Fill it in or, if it is a note, remove it."
_LARGEST_EXACT_IN_FLOAT32 = 2**24 - 1


class RowStream:
    """Opening it reads the whole file once, so a fault of the file is raised before any row is given."""

    def __init__(
        self,
        path: Path,
        columns: Sequence[Column],
        config: Config,
        limits: Limits,
        id_column: str | None = None,
        score_columns: Sequence[str] = (),
        usual_scores: Sequence[str] = (),
        longest_text: float = math.inf,
        *,
        scores_are_labels: bool = False,
        features: Sequence[Feature] = (),
    ) -> None:
        """If the file has them, `usual_scores` stand in for `score_columns`, and `prediction_id` for `id_column`."""
        names, others = [column.name for column in columns], [*filter(None, [id_column]), *score_columns]
        levels = {level for feature in features for level in feature.get("levels", ())}
        levels.update(level for column in columns for level in column.known_levels or ())
        self._raw = open_table(path, Request([*names, *others], config, limits, is_batch=True, levels=levels))
        self._features, self.warnings = find_features(self._raw, names)
        if id_column is None and match_names([_USUAL_ID], self._raw.names):
            id_column, others = _USUAL_ID, [*others, _USUAL_ID]
        if not score_columns and len(match_names(usual_scores, self._raw.names)) == len(usual_scores):
            score_columns, others = usual_scores, [*others, *usual_scores]
        self._others = match_names(set(others), self._raw.names)
        if absent := [name for name in others if name not in self._others]:
            raise DataError(absent_columns(absent, self._raw.names, self._features.values()))
        self._columns = [column.model_copy(update={"name": self._features[column.name]}) for column in columns]
        kind: ColumnType = "text" if scores_are_labels else "float"
        self._scores = [Column(name=self._others[name], type=kind) for name in score_columns]
        self._id = id_column and self._others[id_column]
        self._notation = Notation(config.decimal, self._raw.semicolons)
        self._names, self._longest_text = names, longest_text
        self.count = 0
        self._survey()

    def __iter__(self) -> Iterator[FileRow]:
        return (row for body in self._bodies() for row in self._typed(body).rows())

    def chunks(self, size: int) -> Iterator[FileChunk]:
        """Yield every row in the file's order, `size` at a time."""
        held: list[FileChunk] = []
        for body in self._bodies():
            held.append(self._typed(body))
            if (count := sum(map(len, held))) >= size:
                rows, whole = FileChunk.joined(held), count - count % size
                yield from (rows.take(slice(start, start + size)) for start in range(0, whole, size))
                held = [rows.take(slice(whole, None))]
        if sum(map(len, held)):
            yield FileChunk.joined(held)

    def _typed(self, body: Body) -> FileChunk:
        reader = self._reader(body)
        ids = self._ids(body, reader)
        values = (reader.read(column, self._longest_text) for column in self._columns)
        # Adding 0 makes -0 the 0 that a stored row replays with.
        values = (cells + 0.0 if cells.dtype.kind == "f" else cells for cells in values)
        columns = dict(zip(self._names, values, strict=True))
        scores = np.column_stack([reader.read(column) for column in self._scores]) if self._scores else None
        is_unscored: Any = np.ones(len(ids), dtype=bool)
        if scores is not None:
            is_unscored = gaps_in(scores).all(axis=1)
            for column, gaps in zip(self._scores, gaps_in(scores).T, strict=True):
                reader.refuse(column.name, gaps & ~is_unscored, "is empty, though the row has other scores")
        # A thin file can have a gap in one or two columns, and a production score shows a real decision.
        blank = np.flatnonzero(is_unscored) if len(columns) > 2 else np.arange(0)
        for cells in columns.values():
            blank = blank[gaps_in(cells[blank])]
        faults = dict.fromkeys(blank.tolist(), _BLANK) | reader.faults
        numbers = np.asarray(body.row_numbers, dtype=np.int64)
        chunk = FileChunk(numbers, ids, columns, scores, np.full(len(ids), None))
        return chunk.with_faults({int(numbers[index]): fault for index, fault in faults.items()} | body.broken)

    def _ids(self, body: Body, reader: CellReader) -> Any:
        if not self._id:
            return np.full(len(body.row_numbers), None)
        cells, ids = body.cells[self._id], reader.read(Column(name=self._id, type="text"))
        is_odd = np.array([len(text or "") > _LONGEST_ID for text in ids], dtype=bool)
        reader.refuse(self._id, is_odd, f"is no id: an id has up to {_LONGEST_ID} characters")
        if isinstance(cells, np.ndarray) or pa.types.is_floating(cells.type):
            is_narrow = not isinstance(cells, np.ndarray) and pa.types.is_float32(cells.type)
            largest = _LARGEST_EXACT_IN_FLOAT32 if is_narrow else spellings.LARGEST_EXACT_INTEGER
            is_odd |= np.array([isinstance(cell, float) and abs(cell) > largest for cell in cells.tolist()], dtype=bool)
            complaint = "is a number too long to be held exactly, so it may be another id. Save ids as text"
            reader.refuse(self._id, is_odd, complaint)
        ids[is_odd] = None
        return ids

    def _reader(self, body: Body) -> CellReader:
        return CellReader(body, self._notation, padded=self._raw.padded, is_batch=True)

    def _bodies(self) -> Iterator[Body]:
        return self._raw.chunks(list(self._features.values()), list(self._others.values()))

    def _survey(self) -> None:
        names = [*dict.fromkeys(column.name for column in [*self._columns, *self._scores] if column.type != "text")]
        notes, without_id, plain_bodies = [], 0, 0
        for body in self._bodies():
            self.count += len(body.row_numbers) + len(body.broken)
            notes = body.warnings
            self._notation.learn(body, names)
            plain_bodies += self._notation.is_plain
            if self._id:
                reader = self._reader(body)
                without_id += gaps_in(reader.read(Column(name=self._id, type="text"))).sum() - len(reader.faults)
        for body in islice(self._bodies(), 0 if self._notation.is_plain else plain_bodies):
            self._notation.learn(body, names)
        if not self.count:
            raise DataError("The table has no rows below its header.")
        self.warnings += notes
        if without_id:
            self.warnings.append(f"Column {quoted(self._id)} is empty in {counted(without_id, 'row')}.")
