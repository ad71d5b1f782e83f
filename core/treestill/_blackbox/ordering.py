"""Judges an order of columns by what the graph shows of each position."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from enum import IntEnum
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from treestill._base.arrays import Columns
from treestill._base.config import Config
from treestill._base.errors import DataError
from treestill._blackbox.description import InputDescription
from treestill._blackbox.likeness import Position, compare
from treestill._blackbox.onnx_box import as_codes
from treestill._tables.column import Column
from treestill._tables.names import match_names
from treestill._tables.raw import RawTable
from treestill._tables.reading import convert, infer_column

Order = dict[str, list[str]]

# For each column that it moves, another order must cost this much more to be ruled out,
_RULED_OUT = 1.5
# and this much less to rule out the one that was given,
_OVERRULED = 11.0
# or this much, if it is confirmed itself, or if it mends columns that are nothing like their positions.
_OVERRULED_CONFIRMED, _OVERRULED_MISFIT = 7.5, 4.0


class Verdict(IntEnum):
    CONTRADICTED = 0
    DOUBTFUL = 1
    POSSIBLE = 2
    CONFIRMED = 3


class Orders:
    """The ways to feed some inputs, of these widths, from some of a table's columns."""

    def __init__(
        self,
        inputs: Sequence[InputDescription],
        widths: Mapping[str, int],
        names: Sequence[str],
        raw: RawTable,
        config: Config,
    ) -> None:
        by_name = {each["name"]: each for each in inputs}
        positions = [
            Position(by_name[name]["usage"].get(str(position), {}), by_name[name]["dtype"] == "object")
            for name, width in widths.items()
            for position in range(width)
        ]
        self._widths, self._names = widths, list(dict.fromkeys(names))
        self._matters = np.array([not position.usage.get("idle") for position in positions])
        self._costs = np.zeros((len(positions), len(self._names)))
        self._misfits = np.zeros(self._costs.shape, dtype=bool)
        if any(position.usage.keys() - {"idle"} for position in positions):
            columns = _read(self._names, {position.is_text for position in positions}, raw, config)
            with np.errstate(all="ignore"):
                self._costs, self._misfits = compare(positions, [columns[name] for name in self._names])

    def judge(self, order: Order) -> Verdict:
        given = self._indexes(order)
        misfits = self._misfit(given).sum()
        rival = self._cheapest(given, -_OVERRULED)
        # One column in another unit also fits badly, but then no other order mends it.
        if (rival != given).any() and 2 * self._misfit(rival).sum() <= misfits:
            return Verdict.CONTRADICTED
        if misfits and not self._misfit(self._cheapest(given, -_OVERRULED_MISFIT)).any():
            return Verdict.CONTRADICTED
        rival = self._cheapest(given, -_OVERRULED_CONFIRMED)
        if (rival != given).any() and self._settled(rival).all() and not self._misfit(rival).any():
            return Verdict.CONTRADICTED
        if misfits or (self._cheapest(given, -_RULED_OUT) != given).any():
            return Verdict.DOUBTFUL
        return Verdict.CONFIRMED if self._settled(given).all() else Verdict.POSSIBLE

    def is_absurd(self, order: Order) -> bool:
        """Whether a column is nothing like its position, and another order of them is confirmed."""
        return bool(self._misfit(self._indexes(order)).any()) and self.judge(self.likeliest()) is Verdict.CONFIRMED

    def likeliest(self, near: Order | None = None) -> Order:
        """Where the graph has no preference, keep to `near`."""
        return in_turn((self._names[index] for index in self._best(near)), self._widths)

    def known(self, blank: str, near: Order | None = None) -> Order:
        """Return the likeliest order, with `blank` wherever another column could be the right one."""
        best = self._best(near)
        is_known = self._settled(best) & ~self._misfit(best)
        if len(self._names) > len(best):
            is_known &= self._matters
        names = (self._names[index] if known else blank for index, known in zip(best, is_known, strict=True))
        return in_turn(names, self._widths)

    def _best(self, near: Order | None) -> NDArray[np.intp]:
        return self._cheapest(self._indexes(near), -1e-3) if near else linear_sum_assignment(self._costs)[1]

    def _settled(self, indexes: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Positions that the model never reads may be in any order."""
        return (self._cheapest(indexes, _RULED_OUT * self._matters) == indexes) | ~self._matters

    def _cheapest(self, indexes: NDArray[np.intp], handicap: Any) -> NDArray[np.intp]:
        costs = self._costs.copy()
        costs[np.arange(len(indexes)), indexes] += handicap
        return np.asarray(linear_sum_assignment(costs)[1])

    def _misfit(self, indexes: NDArray[np.intp]) -> NDArray[np.bool_]:
        return self._misfits[np.arange(len(indexes)), indexes]

    def _indexes(self, order: Order) -> NDArray[np.intp]:
        places = {name: index for index, name in enumerate(self._names)}
        return np.array([places[column] for name in self._widths for column in order[name]])


def in_turn(columns: Iterable[str], widths: Mapping[str, int | None]) -> Order:
    rest = iter(columns)
    return {name: list(islice(rest, width)) for name, width in widths.items()}


def _read(names: list[str], kinds: set[bool], raw: RawTable, config: Config) -> Columns:
    """Read as numbers what can be, unless only text is wanted. Faults are for the real reading to report."""
    body = raw.load(names)
    coded = {own: (config.levels or {})[name] for name, own in match_names(config.levels or {}, names).items()}

    def read(own: list[str], kind: Any) -> Columns:
        return convert(raw, body, [Column(name=name, type=kind) for name in own], [], config).columns

    numbers = [name for name in names if name not in coded and False in kinds]
    if True in kinds:
        numbers = [name for name in numbers if infer_column(name, body.cells[name]).type != "text"]
    columns: Columns = {}
    with suppress(DataError):  # Together they show the decimal mark.
        columns = read(numbers, "float")
    for name in names:
        for kind in ("float", "text") if name in numbers else ("text",):
            with suppress(DataError):
                columns |= {} if name in columns else read([name], kind)
        columns.setdefault(name, np.array([None]))
    return columns | {name: as_codes(columns[name], levels) for name, levels in coded.items()}
