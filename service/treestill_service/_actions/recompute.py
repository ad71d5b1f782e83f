"""What only a server can do for a replay: run the model file and the proxy again."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from treestill._base import MOST_ATTRIBUTION_CALLS, DataError, ModelError, Row
from treestill._explain import Attributed, Attributions, Attributor, Corrector, Mismatch, changed_row, format_of
from treestill_service._actions.service import Service
from treestill_service._serving.catalogue import ServedVersion


@dataclass
class Recomputed:
    output: list[float] | None = None
    attributions: Attributions | None = None
    note: str = ""
    checked: list[str] = field(default_factory=list)
    mismatches: list[Mismatch] = field(default_factory=list)


async def recompute(service: Service, served: ServedVersion, stored: dict[str, Any], black_box: bool) -> Recomputed:
    """The stored record may have been tampered with. What cannot be read of it is left for the replay to name."""
    again, attributor = Recomputed(), await service.catalogue.proxies.attributor(served.stored.id)
    runs_the_model = black_box and stored.get("black_box") is not None
    try:
        rows = served.reader.read([stored.get("instance")])
        if runs_the_model:
            (again.output,) = await service.black_boxes.predict(served, rows)
    except (DataError, ModelError) as error:
        return Recomputed(note=f" It could not be run: {error}" if runs_the_model else "")
    if format_of(stored) > 1 and (attributor is None) != (stored.get("attributions") is None):
        again.mismatches.append({"field": "attributions", "stored": stored.get("attributions"), "recomputed": None})
    elif attributor is not None and stored.get("attributions"):
        with contextlib.suppress(LookupError, TypeError, ValueError):
            await _attribute_again(service, served, attributor, rows.rows[0], stored, again)
            if runs_the_model and stored.get("counterfactuals"):
                await _confirm_counterfactuals(service, served, attributor, rows.rows[0], stored, again)
    return again


async def _attribute_again(
    service: Service, served: ServedVersion, attributor: Attributor, row: Row, stored: dict[str, Any], again: Recomputed
) -> None:
    outputs = None if stored["black_box"] is None else np.array([stored["black_box"]["output"]], dtype=float)
    budget = min(int(stored["attributions"]["budget"]), MOST_ATTRIBUTION_CALLS)
    if not budget:
        again.attributions, _ = await asyncio.to_thread(_only, attributor.attribute([row], outputs))
    elif again.output is not None:
        if (walker := await service.catalogue.proxies.walker(served.stored.id, attributor)) is None:
            again.note += " The background rows have been purged."
            return
        with service.black_boxes.asking(served) as ask:
            corrected = attributor.attribute([row], outputs, Corrector(walker, ask, budget))
            attributions, shortfall = await asyncio.to_thread(_only, corrected)
        again.attributions = None if shortfall else attributions
        again.note += f" {shortfall}" if shortfall else ""


async def _confirm_counterfactuals(
    service: Service, served: ServedVersion, attributor: Attributor, row: Row, stored: dict[str, Any], again: Recomputed
) -> None:
    for index, offer in enumerate(stored["counterfactuals"]):
        changed = served.reader.read([changed_row(attributor.proxy.groups, row, offer["changes"])])
        try:
            (output,) = await service.black_boxes.predict(served, changed)
        except ModelError as error:
            again.note += f" The counterfactuals could not be confirmed: {error}"
            return
        answer = offer["black_box"]
        if not served.wording.same_output(answer["output"], output) or answer["label"] != served.tree.label(
            answer["output"]
        ):
            again.mismatches.append({"field": f"counterfactuals.{index}", "stored": offer, "recomputed": output})
    again.checked.append("counterfactuals")


def _only(attributed: Iterator[Attributed]) -> Attributed:
    return next(attributed)
