"""Checks stored attributions: against their own row and output, and where they were computed again, against those."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from treestill._base.arrays import Row
from treestill._base.errors import DataError
from treestill._base.wording import quoted
from treestill._explain.scales import Scale
from treestill._explain.shapes import Attributions, Mismatch
from treestill._tree.encoding import level_of
from treestill._tree.explanation import Answer

_SHAPE = TypeAdapter(Attributions)
_SAME_SUM = 1e-9
# Of the row's largest effect. The black box is float32, and another processor rounds it otherwise.
_SAME_EFFECT = 1e-3


def checked_attributions(stored: Any, row: Row) -> Attributions | None:
    """Raises `ValueError` unless they have the right shape, and the row's own values."""
    if stored is None:
        return None
    attributions = _SHAPE.validate_python(stored)
    for entry in attributions["effects"]:
        if "columns" not in entry and level_of(entry["value"]) != level_of(row[entry["feature"]]):
            raise DataError(f"its attributions have another value for {quoted(entry['feature'])}.")
    return attributions


def attribution_faults(stored: Attributions, answer: Answer | None, again: Attributions | None) -> Iterator[Mismatch]:
    if answer is not None:
        parts = [stored["baseline"], *(entry["effect"] for entry in stored["effects"])]
        wanted = Scale(stored["scale"], is_binary=False).of(np.array(answer["output"])).tolist()
        sums = [(math.fsum(own), sum(map(abs, own))) for own in zip(*parts, strict=False)]
        is_whole = all(len(part) == len(wanted) for part in parts)
        if not is_whole or any(
            abs(total - goal) > _SAME_SUM * size for (total, size), goal in zip(sums, wanted, strict=True)
        ):
            yield {"field": "attributions", "stored": [total for total, _ in sums], "recomputed": wanted}
    if again is not None:
        yield from _differences(stored, again)


def _differences(stored: Attributions, again: Attributions) -> Iterator[Mismatch]:
    for field in ("scale", "against", "calls", "baseline"):
        if stored[field] != again[field]:
            yield {"field": f"attributions.{field}", "stored": stored[field], "recomputed": again[field]}
    allowed = _SAME_EFFECT * np.abs([entry["effect"] for entry in again["effects"]]).max(axis=0)
    allowed += 1e-6 * np.abs(again["baseline"])
    own = {entry["feature"]: entry for entry in stored["effects"]}
    for entry in again["effects"]:
        earlier = own.pop(entry["feature"], None)
        is_same = (
            earlier is not None
            and earlier | {"effect": [], "error": []} == entry | {"effect": [], "error": []}
            and all(
                len(old) == len(new) and (np.abs(np.subtract(old, new)) <= allowed).all()
                for old, new in ((earlier["effect"], entry["effect"]), (earlier["error"], entry["error"]))
            )
        )
        if not is_same:
            yield {"field": f"attributions.effects.{entry['feature']}", "stored": earlier, "recomputed": entry}
    for name, extra in own.items():
        yield {"field": f"attributions.effects.{name}", "stored": extra, "recomputed": None}
