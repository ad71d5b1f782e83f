"""Recomputes a stored explanation by the rules of its own format, and says where the two differ."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from treestill._base.errors import DataError
from treestill._base.limits import Limits
from treestill._base.wording import listed
from treestill._explain.explainer import Explainer
from treestill._explain.shapes import Mismatch, Replay
from treestill._explain.trust import Trust
from treestill._inputs.tables.column import Column
from treestill._inputs.tables.instances import InstanceReader
from treestill._tree.frozen import FrozenTree

# Another machine's `exp` may differ in the last digits.
_SAME_NUMBER = 1e-9
_MOST_MISMATCHES = 50
# A released format's rules never change, not even a word of them. What needs other rules takes a new number.
_EXPLAINERS = {1: Explainer}


def replay(
    stored: Mapping[str, Any],
    tree: FrozenTree,
    report: Trust,
    columns: Sequence[Column],
    black_box: Sequence[float] | None = None,
) -> Replay:
    """Explain the stored instance again. `black_box` is the model file's output for it now, if it was run."""
    explainer = _EXPLAINERS[format_of(stored)](tree, report)
    recomputed: dict[str, Any] = {"tree_sha256": tree.sha256}
    mismatches: list[Mismatch] = []
    try:
        recomputed |= _explain_again(explainer, stored, columns)
    except (DataError, LookupError, TypeError, ValueError) as error:
        problem = f"It cannot be explained again as it is stored: {error}"
        mismatches.append({"field": "instance", "stored": stored.get("instance"), "recomputed": problem})
    recomputed.pop("format", None)
    # Stored warnings also tell of things that are gone, such as why the black box failed.
    warnings = recomputed.pop("warnings", [])
    if not isinstance(stored.get("warnings"), list) or any(text not in stored["warnings"] for text in warnings):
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
    checked = [*recomputed, "warnings"]
    return {"match": not mismatches, "checked": checked, "mismatches": mismatches[:_MOST_MISMATCHES], "note": note}


def format_of(stored: Mapping[str, Any]) -> int:
    """One without a number is format 1. Raises `DataError` for a format that this release does not know."""
    number = stored.get("format", 1)
    if type(number) is not int or number not in _EXPLAINERS:
        known = listed(_EXPLAINERS, joiner="and")
        detail = f"The explanation has format {number!r:.20}, and this release replays {known}. Upgrade Treestill."
        raise DataError(detail, "unknown_format")
    return number


def _explain_again(explainer: Explainer, stored: Mapping[str, Any], columns: Sequence[Column]) -> Mapping[str, Any]:
    batch = InstanceReader(list(columns), Limits()).read([stored["instance"]])
    answer, production = (stored.get(field) and stored[field]["output"] for field in ("black_box", "production"))
    return explainer.explain(
        batch.rows[0], answer, reasons_for=stored.get("reasons_for"), production=production, warnings=batch.warnings[0]
    )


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
