"""What a counterfactual may do to a row: each mutable feature, and the valid values that it may take."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from treestill._attribute.attributed import value_of
from treestill._attribute.attributor import Attributor
from treestill._attribute.counterfactuals.joint_settings import is_continuous, joint_settings
from treestill._attribute.counterfactuals.request import Change, Freedom, refusal
from treestill._attribute.proxy.bins import ColumnBins
from treestill._attribute.walks import Background
from treestill._base.arrays import Floats, Row
from treestill._base.wording import listed, quoted, telling
from treestill._tables.names import suggestion
from treestill._tables.schema import FeatureGroup
from treestill._tree.encoding import level_of

# One cell for each of a lever's columns.
Setting = tuple[Any, ...]

_FINE_STEPS = 24


@dataclass(frozen=True)
class Lever:
    """One feature of one row. `settings` are in order of cost: a level costs 1, and a number 1 a standard deviation."""

    group: FeatureGroup
    now: Setting
    settings: list[Setting]
    spreads: list[float | None]  # None for a column of levels.
    decimals: int | None  # Only for a lone number that can be tuned between two settings.
    is_named_whole: bool

    def cost(self, setting: Setting) -> float:
        if "levels" in self.group:
            return 1.0
        cells = zip(self.now, setting, self.spreads, strict=True)
        return sum(
            abs(new - old) / spread if spread and None not in (old, new) else new != old for old, new, spread in cells
        )

    def nearer(self, setting: Setting, between: bool) -> list[Setting]:
        """Return cheaper settings, cheapest first: its own, or with `between` finer ones just short of `setting`."""
        cheaper = [other for other in self.settings if self.cost(other) < self.cost(setting)]
        if not between:
            return cheaper
        if self.decimals is None or self.now[0] is None:
            return []
        (now,), (value,) = self.now, setting
        on_the_way = [other for (other,) in self.settings if min(now, value) < other < max(now, value)]
        low, high = min(self.settings)[0], max(self.settings)[0]
        start = on_the_way[-1] if on_the_way else now
        steps = np.linspace(start, value, _FINE_STEPS).round(self.decimals).tolist()
        return [
            (step,) for step in dict.fromkeys(steps) if low <= step <= high and 0 < (step - now) / (value - now) < 1
        ]

    def changes(self, setting: Setting) -> Iterator[Change]:
        names = self.group["columns"]
        if self.is_named_whole and "levels" in self.group:
            before, after = (value_of(self.group, cells) for cells in (self.now, setting))
            yield {"feature": self.group["name"], "from": before, "to": after}
            return
        for name, old, new in zip(names, self.now, setting, strict=True):
            if old != new:
                yield {"feature": name, "from": _plain(old), "to": _plain(new)}


class Levers:
    """Checks what a request calls mutable against a version's features."""

    def __init__(self, attributor: Attributor, mutable: Mapping[str, Freedom], background: Background | None) -> None:
        self._bins = {column.name: column for column in attributor.proxy.bins}
        self._spreads, self._mutable, self._background = attributor.spreads, mutable, background
        self._joint: dict[str, list[Setting]] = {}
        groups = attributor.proxy.groups
        known = [*dict.fromkeys([*self._bins, *(group["name"] for group in groups)])]
        for name in mutable:
            if name not in known:
                cure = f"{suggestion(name, known)} The features are {listed(known, 50)}."
                raise refusal(f"The counterfactuals' mutable {quoted(name)} is not a feature.{cure}")
        self._groups = [group for group in groups if mutable.keys() & {group["name"], *group["columns"]}]
        for group in self._groups:
            self._check(group)

    def of(self, row: Row) -> list[Lever]:
        levers = []
        for group in self._groups:
            columns = [self._bins[name] for name in group["columns"]]
            now = tuple(row[column.name] for column in columns)
            freedom = self._mutable.get(columns[0].name) or self._mutable.get(group["name"]) or Freedom()
            is_tunable = len(columns) == 1 and is_continuous(columns[0]) and freedom.levels is None
            lever = Lever(
                group=group,
                now=now,
                settings=[setting for setting in dict.fromkeys(self._settings(group, columns, now)) if setting != now],
                spreads=[self._spreads.get(column.name) for column in columns],
                decimals=columns[0].decimals if is_tunable else None,
                is_named_whole=group["name"] in self._mutable,
            )
            lever.settings.sort(key=lever.cost)
            levers += [lever] if lever.settings else []
        return levers

    def obstacles(self, row: Row, has_offers: bool) -> Iterator[str]:
        """Say which features had no value to try and, if nothing was found, which had fewer than the request allows."""
        movable = [lever.group for lever in self.of(row)]
        for group in self._groups:
            names = [name for name in dict.fromkeys([group["name"], *group["columns"]]) if name in self._mutable]
            cause = self._hindrance(group)
            if group not in movable:
                cause = cause or "its bounds, direction and levels leave no other value that the reference rows allow"
                yield f"No change of {listed(names)} could be tried, since {cause}."
            elif cause and not has_offers:
                yield f"Not every change of {listed(names)} could be tried, since {cause}."

    def _hindrance(self, group: FeatureGroup) -> str | None:
        fixed = [name for name in group["columns"] if name not in self._mutable]
        if fixed and group["name"] not in self._mutable:
            return f"the columns of the group {quoted(group['name'])} only change together, and {listed(fixed)} may not"
        if len(group["columns"]) > 1 and "levels" not in group and self._background is None:
            return "a group takes its values from the reference rows, which this version no longer has"
        for name in group["columns"]:
            column, freedom = self._bins[name], self._mutable.get(name) or Freedom()
            asked = [value for value in (freedom.min, freedom.max, *(freedom.levels or ())) if value is not None]
            if column.edges and not all(column.low <= float(value) <= column.edges[-1] for value in asked):
                return (
                    f"{quoted(name)} is kept within the reference range, {column.low:.10g} to {column.edges[-1]:.10g}"
                )
        return None

    def _check(self, group: FeatureGroup) -> None:
        for name in self._mutable.keys() & {group["name"], *group["columns"]}:
            freedom, column = self._mutable[name], self._bins.get(name)
            is_number = column is not None and column.edges is not None
            subject = f"The counterfactuals' mutable {quoted(name)}"
            if not is_number and (freedom.direction or freedom.min is not None or freedom.max is not None):
                raise refusal(f"{subject} is not a number, so it takes no min, max or direction. Give it levels.")
            if not all(self._bins[member].values for member in (group["columns"] if column is None else [name])):
                raise refusal(f"{subject} holds free text or identifiers, so there is no value to offer for it.")
            if is_number and not all(isinstance(level, int | float) for level in freedom.levels or ()):
                raise refusal(f"{subject} is a number, so its levels must be numbers.")
            known = group.get("levels", []) if column is None else column.levels
            if unknown := [level for level in freedom.levels or () if not is_number and level_of(level) not in known]:
                others = telling(f" Its levels are {listed(known)}.", "")
                raise refusal(f"{subject} has no level {quoted(unknown[0])}.{others}")

    def _settings(self, group: FeatureGroup, columns: list[ColumnBins], now: Setting) -> Iterator[Setting]:
        whole = self._mutable.get(group["name"])
        if len(columns) == 1:
            freedom = self._mutable.get(columns[0].name) or whole or Freedom()
            yield from ((value,) for value in _values(columns[0], freedom, now[0]) if _allows(freedom, now[0], value))
            return
        freedoms = [self._mutable.get(column.name) or (whole and Freedom()) for column in columns]
        for setting in self._joint_settings(group, columns, whole):
            cells = zip(freedoms, now, setting, strict=True)
            if all(old == new or (freedom is not None and _allows(freedom, old, new)) for freedom, old, new in cells):
                yield setting

    def _joint_settings(
        self, group: FeatureGroup, columns: list[ColumnBins], whole: Freedom | None
    ) -> Iterator[Setting]:
        """A one-hot set turns one level on. Any other group changes its columns together."""
        if "levels" in group:
            wanted = None if whole is None or whole.levels is None else set(map(level_of, whole.levels))
            for on, level in enumerate(group["levels"]):
                if (wanted is None or level in wanted) and 1 in columns[on].values:
                    yield tuple(type(column.values[0])(index == on) for index, column in enumerate(columns))
            if group.get("may_be_none") and wanted is None:
                yield tuple(type(column.values[0])(0) for column in columns)
        elif self._background is not None:
            key = group["name"]
            yield from self._joint.get(key) or self._joint.setdefault(key, joint_settings(columns, self._background))


def _values(column: ColumnBins, freedom: Freedom, now: Any) -> list[Any]:
    if column.edges is None:
        return column.values
    low, high = max(freedom.ends[0], column.low), min(freedom.ends[1], column.edges[-1])
    if freedom.levels is not None:
        return [float(level) for level in freedom.levels if low <= float(level) <= high]
    if not is_continuous(column):
        return [value for value in column.edges if low <= value <= high]
    grain = 10.0**column.decimals
    ends = [math.ceil(low * grain) / grain, math.floor(high * grain) / grain] if low <= high else []
    beside = (
        []
        if now is None
        else [(math.floor(now * grain + 1e-6) + 1) / grain, (math.ceil(now * grain - 1e-6) - 1) / grain]
    )
    values: Floats = np.array([*column.edges, *ends, *beside]).round(column.decimals)
    return [value for value in values.tolist() if low <= value <= high]


def _allows(freedom: Freedom, old: Any, new: Any) -> bool:
    if freedom.levels is not None and level_of(new) not in map(level_of, freedom.levels):
        return False
    if freedom.direction and (old is None or (new > old) != (freedom.direction == "up")):
        return False
    return isinstance(new, str) or freedom.ends[0] <= new <= freedom.ends[1]


def _plain(cell: Any) -> Any:
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell


def changed_row(groups: Sequence[FeatureGroup], row: Row, changes: Iterable[Change]) -> Row:
    """Return the row that a counterfactual stands for."""
    sets, changed = {group["name"]: group for group in groups if "levels" in group}, dict(row)
    for change in changes:
        if (group := sets.get(change["feature"])) and isinstance(change["to"], str):
            changed |= {
                column: level == change["to"] for column, level in zip(group["columns"], group["levels"], strict=True)
            }
        else:
            changed[change["feature"]] = change["to"]
    return changed
