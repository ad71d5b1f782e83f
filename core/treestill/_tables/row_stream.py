"""Reads a file of any length row by row, by the rules for a table, and sets aside the rows that break them."""

import heapq
import math
from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from treestill._base.arrays import Floats, Mask
from treestill._base.config import Config
from treestill._base.errors import DataError
from treestill._base.limits import Limits
from treestill._base.wording import counted, quoted
from treestill._tables import spellings
from treestill._tables.column import Column, ColumnType, FileRow
from treestill._tables.levels import Levels
from treestill._tables.names import absent_columns, match_names
from treestill._tables.numbers import Notation, NumberCells, unfit_numbers
from treestill._tables.raw import Body, Request
from treestill._tables.reading import distinct_cells, find_features
from treestill._tables.sources import open_table
from treestill._tree.document import Feature

_USUAL_ID = "prediction_id"
_LONGEST_ID = 256
_BLANK = "It has nothing in any of the model's columns. Fill it in or, if it is a note, remove it."
_LARGEST_EXACT_IN_FLOAT32 = 2**24 - 1
_TWO_READINGS = (
    "has a mark that could group digits or be the decimal mark. Remove the thousands separators, or give 'decimal'"
)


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
        self._raw = open_table(path, Request([*names, *others], config, limits, in_chunks=True, levels=levels))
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
        self._longest_text = longest_text
        self.count = 0
        self._survey()

    def __iter__(self) -> Iterator[FileRow]:
        for body in self._bodies():
            broken = (FileRow(number, None, fault=fault) for number, fault in sorted(body.broken.items()))
            yield from heapq.merge(broken, self._rows(body), key=attrgetter("number"))

    def _rows(self, body: Body) -> Iterator[FileRow]:
        chunk = _Chunk(body, self._notation, self._raw.padded)
        ids = chunk.ids(self._id) if self._id else [None] * len(body.row_numbers)
        values = zip(*(chunk.values(column, self._longest_text) for column in self._columns), strict=True)
        for index, row in enumerate(zip(body.row_numbers, ids, values, chunk.scores(self._scores), strict=True)):
            fault = chunk.faults.get(index)
            # A thin file can have a gap in one or two columns, and a production score shows a real decision.
            if fault is None and len(row[2]) > 2 and row[3] is None and all(cell is None for cell in row[2]):
                fault = _BLANK
            yield FileRow(*row) if fault is None else FileRow(row[0], row[1], fault=fault)

    def _bodies(self) -> Iterator[Body]:
        assert self._raw.chunks is not None
        return self._raw.chunks(list(self._features.values()), list(self._others.values()))

    def _survey(self) -> None:
        notes, without_id = [], 0
        for body in self._bodies():
            self.count += len(body.row_numbers) + len(body.broken)
            notes = body.warnings
            for name in {column.name for column in [*self._columns, *self._scores] if column.type != "text"}:
                if (cells := NumberCells(body.cells[name])).text is not None:
                    self._notation.learn(body, name, cells)
            if self._id:
                without_id += _Chunk(body, self._notation, self._raw.padded).blank_ids(self._id)
        if not self.count:
            raise DataError("The table has no rows below its header.")
        self.warnings += notes
        if without_id:
            self.warnings.append(f"Column {quoted(self._id)} is empty in {counted(without_id, 'row')}.")


class _Chunk:
    """Reads the columns of some rows, and keeps each row's first fault by its index."""

    def __init__(self, body: Body, notation: Notation, padded: bool) -> None:
        self._body, self._notation, self._padded = body, notation, padded
        self.faults: dict[int, str] = {}

    def values(self, column: Column, longest_text: float) -> list[Any]:
        if column.type == "text":
            return self._texts(column, longest_text)
        numbers = self._numbers(column)
        missing = np.isnan(numbers)
        if column.type == "boolean":
            return list(np.where(missing, np.array(None), numbers == 1).tolist())
        values = numbers.astype(object)
        # A whole number is stored as it was written, without a decimal point.
        whole = (numbers == np.floor(numbers)) & (np.abs(numbers) <= spellings.LARGEST_EXACT_INTEGER)
        values[whole], values[missing] = numbers[whole].astype(np.int64).astype(object), None
        return list(values.tolist())

    def scores(self, columns: Sequence[Column]) -> list[Any]:
        if not columns:
            return [None] * len(self._body.row_numbers)
        if columns[0].type == "text":
            return [None if label is None else [label] for label in self._texts(columns[0])]
        scores = np.column_stack([self._numbers(column) for column in columns])
        missing = np.isnan(scores)
        for column, gaps in zip(columns, missing.T, strict=True):
            self._refuse(column.name, gaps & ~missing.all(axis=1), "is empty, though the row has other scores")
        return [None if math.isnan(row[0]) else row for row in scores.tolist()]

    def ids(self, name: str) -> list[str | None]:
        ids: list[str | None] = self._texts(Column(name=name, type="text"))
        cells = self._body.cells[name]
        is_narrow = not isinstance(cells, np.ndarray) and pa.types.is_float32(cells.type)
        largest = _LARGEST_EXACT_IN_FLOAT32 if is_narrow else spellings.LARGEST_EXACT_INTEGER
        digits = len(str(largest))
        for index, text in enumerate(ids):
            if text is None:
                continue
            if len(text) > _LONGEST_ID or "\0" in text:
                complaint = f"is no id: an id has up to {_LONGEST_ID} characters, and no NUL"
            elif len(text) >= digits and _is_rounded(self._body.value(name, index), largest):
                complaint = "is a number too long to be held exactly, so it may be another id. Save ids as text"
            else:
                continue
            ids[index] = None
            self._note(index, name, complaint)
        return ids

    def blank_ids(self, name: str) -> int:
        return self._texts(Column(name=name, type="text")).count(None) - len(self.faults)

    def _texts(self, column: Column, longest: float = math.inf) -> list[Any]:
        levels = Levels(column)
        codes, values = distinct_cells(self._body.cells[column.name])
        spelled = np.empty(len(values), dtype=object)
        for code, value in enumerate(values):
            try:
                spelled[code] = levels.spell(value, self._padded)
            except ValueError:
                self._refuse(column.name, codes == code, "is not text. Give one string")
            if len(spelled[code] or "") > longest:
                self._refuse(column.name, codes == code, f"is past the limit of {longest:,} characters")
        return list(spelled[codes.astype(np.intp)].tolist())

    def _numbers(self, column: Column) -> Floats:
        name, notation = column.name, self._notation
        cells = NumberCells(self._body.cells[name])
        if not (column.is_flag or column.type == "boolean"):
            self._refuse(name, cells.booleans, spellings.not_a_value(column))
        if cells.text is not None:
            misfits = cells.written & ~cells.fits[notation.mark]
            self._refuse(name, cells.words(), spellings.not_a_value(column))
            self._refuse(name, misfits, f"{notation.misfit}. Write all numbers the same way")
            self._refuse(name, notation.doubtful(name, cells), _TWO_READINGS)
            cells.leave_out(misfits)
            cells.parse(notation.mark)
        for index in np.flatnonzero(unfit_numbers(column, cells.numbers)).tolist():
            self._note(index, name, str(spellings.number_fault(column, float(cells.numbers[index]))))
        return cells.numbers

    def _refuse(self, name: str, rows: Mask, complaint: str) -> None:
        for index in np.flatnonzero(rows).tolist():
            self._note(index, name, complaint)

    def _note(self, index: int, name: str, complaint: str) -> None:
        self.faults.setdefault(index, f"The value of {quoted(name)} {complaint}.")


def _is_rounded(cell: Any, largest_exact: int) -> bool:
    return isinstance(cell, float) and abs(cell) > largest_exact
