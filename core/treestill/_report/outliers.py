"""Finds the few rows that lie so far from all others, as a placeholder of 999999 does, that they would rule a fit."""

from collections.abc import Iterator

import numpy as np

from treestill._base.arrays import Floats, Mask
from treestill._base.wording import counted, listed, quoted
from treestill._report.rows import Rows
from treestill._report.section_shapes import Outlier
from treestill._tree.conditions import exact_number

MOST_NAMED = 50
_LEAST_ROWS, _LEAST_OTHER_VALUES = 50, 3
# A long tail thins out by degrees. A gap this many times the range of all that lies before it is something else.
_GAP = 10
_ROWS_PER_WILD_CELL, _ROWS_PER_WILD_OUTPUT, _ROWS_PER_OUTLIER = 200, 2_000, 100


def find_outliers(rows: Rows, table: str, is_regressor: bool) -> tuple[Mask, list[Outlier]]:
    """Mark the outliers among answered rows, and describe them in the table's order."""
    found: dict[int, Outlier] = {}
    if len(rows) >= _LEAST_ROWS:
        for column, values, wild in _wild_cells(rows, is_regressor):
            for index in np.flatnonzero(wild).tolist():
                number, value = int(rows.numbers[index]), _blurred(float(values[index]))
                found.setdefault(index, {"table": table, "row": number, "column": column, "value": value})
    if len(found) > max(3, len(rows) // _ROWS_PER_OUTLIER):
        found = {}  # So many are a part of the population.
    marked = np.zeros(len(rows), dtype=bool)
    marked[list(found)] = True
    return marked, sorted(found.values(), key=lambda outlier: outlier["row"])


def outliers_in_words(outliers: list[Outlier]) -> str:
    """Name one table's outliers."""
    cells = [
        f"row {entry['row']}, where the model gives {_spelled(entry['value'])}"
        if entry["column"] is None
        else f"row {entry['row']}, where {quoted(entry['column'])} is {_spelled(entry['value'])}"
        for entry in outliers
    ]
    verb = "lies" if len(outliers) == 1 else "lie"
    return (
        f"{counted(len(outliers), 'row')} of the {outliers[0]['table']} {verb} far from all others: "
        f"{listed(cells, 3, joiner='and')}."
    )


def _is_all_nines(value: float) -> bool:
    return set(f"{abs(value):.15g}") <= {"9", "."}


def _blurred(value: float) -> float:
    """The report outlives the table, and unless it is a placeholder, the number may be a person's."""
    return value if _is_all_nines(value) else float(f"{value:.1g}")


def _spelled(value: float) -> str:
    return exact_number(value) if _is_all_nines(value) else f"about {exact_number(value)}"


def _wild_cells(rows: Rows, is_regressor: bool) -> Iterator[tuple[str | None, Floats, Mask]]:
    for name, values in rows.columns.items():
        if values.dtype.kind == "f":
            yield name, values, _beyond_a_gap(values, max(2, len(rows) // _ROWS_PER_WILD_CELL))
    for outputs in rows.outputs.T if is_regressor else ():
        yield None, outputs, _beyond_a_gap(outputs, max(1, len(rows) // _ROWS_PER_WILD_OUTPUT))


def _beyond_a_gap(values: Floats, most: int) -> Mask:
    """Mark up to `most` values at each end."""
    ordered = np.sort(values[np.isfinite(values)])
    core = ordered[most:-most]
    if len(core) < _LEAST_ROWS - 2 * most or np.count_nonzero(np.diff(core)) < _LEAST_OTHER_VALUES - 1:
        return np.zeros(len(values), dtype=bool)

    def last_before_a_gap(tail: Floats, other_end: float) -> float:
        gaps = np.abs(np.diff(tail)) > _GAP * np.abs(tail[:-1] - other_end)
        return float(tail[gaps.argmax()] if gaps.any() else tail[-1])

    low, high = last_before_a_gap(ordered[most::-1], core[-1]), last_before_a_gap(ordered[-most - 1 :], core[0])
    return (values < low) | (values > high)
