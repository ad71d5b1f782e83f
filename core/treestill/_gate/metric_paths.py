"""Paths such as `holdout.r2` or `leaves.*.holdout.rmse`, checked against the report's shape and read from a report."""

import csv
import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from typing_extensions import is_typeddict

from treestill._base.errors import ConfigError
from treestill._diff.shapes import Diff
from treestill._drift.shapes import Drift, Evaluation
from treestill._report.shapes import FidelityReport, Metrics

EVERY = "*"
_RULES_BROKEN = ["rules_broken", "count"]
_BESIDE_THE_REPORT = {"diff": Diff, "drift": Drift, "evaluation": Evaluation}
# These lists hold what a search found. They have a `count`, and an empty one passes a check of every entry.
_FINDINGS = {("accuracy", "weak_segments"), ("splits",), ("gap", "features"), ("reasons", "moves")}
# An entry of a list goes by the first of these keys that it has, and otherwise by its position.
_ENTRY_NAMES = ("leaf", "name", "column", "value", "node", "feature", "output", "class", "decile")
# The entries of these lists are named by the table's cells. A gate run is kept for good, so it gives their positions.
_NAMED_BY_CELLS = {"groups", "bins"}
_NOT_COMPUTED = "It was not computed."
# A column that cannot reach the output is in none of these lists, and each of its figures would be 0.
_BY_FEATURE = {("importance",), ("reliance",), ("diff", "tree", "importances"), ("diff", "reliance")}
_INTERVALS = get_type_hints(Metrics)["intervals"]


@dataclass(frozen=True)
class Reading:
    """What a path leads to: a number, or None and the reason. `shown` is the path without the table's own words."""

    path: str
    value: float | None
    reason: str = ""
    shown: str = ""


def segments(path: str) -> list[str]:
    """Split a path at its dots. A name that holds a dot goes in double quotes."""
    try:
        return next(csv.reader([path], delimiter=".", strict=True))
    except csv.Error:
        raise _unknown(path, "its quotes do not pair up, or it holds a line break.") from None


def check_path(path: str) -> None:
    """Raise `ConfigError` unless a report or a diff can hold a number at `path`."""
    if segments(path) == _RULES_BROKEN:
        return
    shape: Any = FidelityReport
    for position, segment in enumerate(segments(path)):
        if is_typeddict(shape):
            fields = get_type_hints(shape) | (_BESIDE_THE_REPORT if position == 0 else {})
            if segment not in fields:
                raise _unknown(path, _no_such(segment, list(fields)))
            figures = [name for name, kind in fields.items() if kind in (float, float | None) or name == "near_cutoff"]
            shape = _without_null(fields[segment])
        elif shape == _INTERVALS and segment not in (EVERY, *figures):
            raise _unknown(path, _no_such(segment, figures))
        elif segment == "count" and _are_findings(segments(path)[:position]):
            shape = int
        elif get_origin(shape) in (list, dict):
            shape = _without_null(get_args(shape)[-1])
        else:
            raise _unknown(path, f"there is nothing further to choose at '{segment:.60}'.")
    if is_typeddict(shape):
        raise _unknown(path, f"it is not a number. Add one of: {', '.join(get_type_hints(shape))}.")
    if shape not in (int, float, bool):
        cure = f" Add '.{EVERY}' for every entry, or name one." if get_origin(shape) in (list, dict) else ""
        cure = " Use 'rules_broken.count'." if path == _RULES_BROKEN[0] else cure
        raise _unknown(path, f"it is not a number.{cure}")


def read_path(document: Any, path: str) -> list[Reading]:
    """Return what a checked path leads to: one reading, or one per entry where it holds a `*`.

    Raises `ConfigError` if it names an entry, such as a leaf or a group, that this document does not have.
    """
    if segments(path) == _RULES_BROKEN and "rules_broken" in document:
        if document["rules_broken"] or document.get("rules_checked"):
            return [Reading(path, len(document["rules_broken"]), shown=path)]
        return [Reading(path, None, "The config has no rule in 'prohibited' or 'expected_directions'.", path)]
    try:
        return list(_walk(document, segments(path), [], [], {}, path))
    except ConfigError:
        *section, name, _ = segments(path)
        if tuple(section) in _BY_FEATURE and name in document.get("unused_columns", ()):
            return [Reading(path, 0.0, shown=path)]
        raise


def _walk(
    node: Any, ahead: Sequence[str], behind: list[str], shown: list[str], reasons: dict[str, str], path: str
) -> Iterator[Reading]:
    def reading(value: float | None, reason: str = "") -> Reading:
        return Reading(".".join([*behind, *ahead]), value, reason, ".".join([*shown, *ahead]))

    if node is None:
        yield reading(None, next((reasons[name] for name in reversed(behind) if name in reasons), _NOT_COMPUTED))
        return
    if not ahead:
        yield reading(float(node))
        return
    segment = ahead[0]
    if _are_findings(behind) and (ahead == ["count"] or (segment == EVERY and not node)):
        yield from [reading(len(node))] if segment != EVERY else []
        return
    named = list(node.items() if isinstance(node, dict) else ((_name(one, i), one) for i, one in enumerate(node)))
    entries, quotes_cells = (
        dict(named),
        isinstance(node, list) and behind[-1] in _NAMED_BY_CELLS and not (node and "column" in node[0]),
    )
    if isinstance(node, dict):
        reasons = node.get("unavailable", reasons)
    if segment == EVERY and entries:
        for position, (name, entry) in enumerate(named):
            spelt = [*shown[:-1], f"{shown[-1]}[{position}]"] if quotes_cells else [*shown, name]
            yield from _walk(entry, ahead[1:], [*behind, name], spelt, reasons, path)
    elif segment in entries:
        yield from _walk(entries[segment], ahead[1:], [*behind, segment], [*shown, segment], reasons, path)
    elif quotes_cells and entries:
        raise _unknown(path, f"there is no '{segment:.60}'. The report lists the names under '{'.'.join(shown)}'.")
    elif isinstance(node, list) and entries:
        raise _unknown(path, _no_such(segment, list(entries)))
    else:
        absent = f"'{'.'.join(shown)}' is empty." if not entries else f"This version's report has no '{segment}'."
        yield reading(None, reasons.get(segment, absent))


def _are_findings(path: Sequence[str]) -> bool:
    return tuple(path[-2:]) in _FINDINGS


def _name(entry: Any, position: int) -> str:
    keys = _ENTRY_NAMES if isinstance(entry, dict) else ()
    return str(next((entry[key] for key in keys if key in entry), position))


def _without_null(shape: Any) -> Any:
    if get_origin(shape) in (Union, UnionType):
        return next(member for member in get_args(shape) if member is not NoneType)
    return shape


def _no_such(segment: str, choices: list[str]) -> str:
    nearest = difflib.get_close_matches(segment, choices, n=1)
    cure = f"Did you mean '{nearest[0]}'?" if nearest else f"The choices are: {', '.join(choices[:40])}."
    return f"there is no '{segment:.60}'. {cure}"


def _unknown(path: str, why: str) -> ConfigError:
    return ConfigError(f"Unknown gate metric '{path:.200}': {why}", code="invalid_gate")
