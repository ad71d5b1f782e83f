"""Recomputes a stored explanation by the rules of its own format, and says where the two differ."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from treestill._base.errors import DataError
from treestill._base.limits import Limits
from treestill._base.wording import listed
from treestill._explain.attribution_check import attribution_faults, checked_attributions
from treestill._explain.codes import ReasonTable
from treestill._explain.format_1 import Format1
from treestill._explain.format_2 import Format2
from treestill._explain.shapes import Attributions, Mismatch, Replay
from treestill._explain.trust import Trust
from treestill._explain.unseen_levels import warned_once
from treestill._inputs.tables.column import Column
from treestill._inputs.tables.instances import InstanceReader
from treestill._tree.frozen import FrozenTree

# Another machine's `exp` may differ in the last digits.
_SAME_NUMBER = 1e-9
_MOST_MISMATCHES = 50
_ATTRIBUTIONS_NOTES = {
    True: "",
    False: " The attributions were taken as given: the reasons follow from them, and they add up to any stored output.",
}
# A released format's rules never change, not even a word of them. What needs other rules takes a new number.
_EXPLAINERS = {1: Format1, 2: Format2}


def replay(
    stored: Mapping[str, Any],
    tree: FrozenTree,
    report: Trust,
    columns: Sequence[Column],
    black_box: Sequence[float] | None = None,
    *,
    table: ReasonTable | None = None,
    attributions: Attributions | None = None,
) -> Replay:
    """Explain the stored instance again. `black_box` is the model file's output for it now, if it was run.

    `table` is the table of reason codes that it names, and `attributions` are its own, if they were computed again.
    """
    explainer = _EXPLAINERS[format_of(stored)](tree, report)
    recomputed: dict[str, Any] = {"tree_sha256": tree.sha256}
    mismatches: list[Mismatch] = []
    try:
        recomputed |= _explain_again(explainer, stored, columns, table)
    except (DataError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        problem = f"It cannot be explained again as it is stored: {error}"
        mismatches.append({"field": "instance", "stored": stored.get("instance"), "recomputed": problem})
    recomputed.pop("format", None)
    # Stored warnings also tell of things that are gone, such as why the black box failed.
    warnings = recomputed.pop("warnings", [])
    if not _has_warnings(stored, warnings):
        mismatches.append({"field": "warnings", "stored": stored.get("warnings"), "recomputed": warnings})
    for field, value in recomputed.items():
        mismatches += _differences(field, stored.get(field), value)

    answer = recomputed.get("black_box")
    note = "The black box was not run: its stored output, if any, was taken as given."
    if answer is not None and black_box is not None:
        note = "The black box was run again too."
        if not explainer.same_output(answer["output"], black_box):
            now = list(black_box) if all(map(math.isfinite, black_box)) else None
            mismatches.append({"field": "black_box.output", "stored": answer["output"], "recomputed": now})
    else:
        recomputed.pop("black_box", None)
    if given := recomputed.pop("attributions", None):
        mismatches += attribution_faults(given, answer, attributions)
        note += _ATTRIBUTIONS_NOTES[attributions is not None]
    checked = [*recomputed, "warnings", *(["attributions"] if given and attributions else [])]
    return {"match": not mismatches, "checked": checked, "mismatches": mismatches[:_MOST_MISMATCHES], "note": note}


def format_of(stored: Mapping[str, Any]) -> int:
    """One without a number is format 1. Raises `DataError` for a format that this release does not know."""
    number = stored.get("format", 1)
    if type(number) is not int or number not in _EXPLAINERS:
        known = listed(_EXPLAINERS, joiner="and")
        detail = f"The explanation has format {number!r:.20}, and this release replays {known}. Upgrade Treestill."
        raise DataError(detail, "unknown_format")
    return number


def _explain_again(
    explainer: Format1, stored: Mapping[str, Any], columns: Sequence[Column], table: ReasonTable | None
) -> Mapping[str, Any]:
    batch = InstanceReader(list(columns), Limits()).read([stored["instance"]])
    answer, production = (stored.get(field) and stored[field]["output"] for field in ("black_box", "production"))
    asked: dict[str, Any] = {
        "reasons_for": stored.get("reasons_for"),
        "production": production,
        "warnings": batch.warnings[0],
    }
    if isinstance(explainer, Format2):
        asked |= {"attributions": checked_attributions(stored["attributions"], batch.rows[0]), "table": table}
    body = explainer.explain(batch.rows[0], answer, **asked)
    if isinstance(explainer, Format2) and not _has_warnings(stored, body["warnings"]):
        body["warnings"] = warned_once(body["warnings"], batch.rows[0])
    return body


def _has_warnings(stored: Mapping[str, Any], warnings: Sequence[str]) -> bool:
    return isinstance(stored.get("warnings"), list) and all(text in stored["warnings"] for text in warnings)


def _differences(field: str, stored: Any, recomputed: Any) -> Iterator[Mismatch]:
    if isinstance(stored, dict) and isinstance(recomputed, dict):
        for key in dict.fromkeys([*recomputed, *stored]):
            yield from _differences(f"{field}.{key}", stored.get(key), recomputed.get(key))
    elif isinstance(stored, list) and isinstance(recomputed, list) and len(stored) == len(recomputed):
        for index, pair in enumerate(zip(stored, recomputed, strict=True)):
            yield from _differences(f"{field}.{index}", *pair)
    elif not _same(stored, recomputed):
        yield {"field": field, "stored": stored, "recomputed": recomputed}


def _same(stored: Any, recomputed: Any) -> bool:
    if isinstance(stored, bool) or isinstance(recomputed, bool):
        return stored is recomputed
    if isinstance(stored, int | float) and isinstance(recomputed, float) and abs(stored) < 1e308:
        return math.isclose(stored, recomputed, rel_tol=_SAME_NUMBER)
    return bool(stored == recomputed)
