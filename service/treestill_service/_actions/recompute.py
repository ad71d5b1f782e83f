"""What only a server can do for a replay: run the model file and the proxy again."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from treestill._base import DataError, ModelError
from treestill._explain import Ask, Attributions, Explainer, Mismatch, Walker, attribute_again, changed_row, format_of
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
    explainer = await service.catalogue.proxies.explainer(served)
    if not black_box or stored.get("black_box") is None:
        return await asyncio.to_thread(_recompute, served, explainer, stored, None, None)
    walker = await service.catalogue.proxies.walker(served.stored.id, explainer.attributor)
    with service.black_boxes.asking(served) as ask:
        return await asyncio.to_thread(_recompute, served, explainer, stored, ask, walker)


def _recompute(
    served: ServedVersion, explainer: Explainer, stored: dict[str, Any], ask: Ask | None, walker: Walker | None
) -> Recomputed:
    again, given = Recomputed(), stored.get("attributions")
    try:
        rows = served.reader.read([stored.get("instance")])
        again.output = ask(rows.columns)[0].tolist() if ask else None
    except (DataError, ModelError) as error:
        return Recomputed(note=f" It could not be run: {error}" if ask else "")
    is_due = explainer.attributor is not None and stored.get("review_causes") != ["unanswered"]
    if format_of(stored) > 1 and is_due != (given is not None):
        again.mismatches.append({"field": "attributions", "stored": given, "recomputed": None})
    elif explainer.attributor and given:
        try:
            if not given["budget"] or (ask and walker):
                again.attributions = attribute_again(explainer, stored, rows, ask, walker)
            elif ask:
                again.note += " The background rows have been purged."
            if ask and stored.get("counterfactuals"):
                for index, offer in enumerate(stored["counterfactuals"]):
                    changed = changed_row(explainer.attributor.proxy.groups, rows.row(0), offer["changes"])
                    output, answer = ask(served.reader.read([changed]).columns)[0].tolist(), offer["black_box"]
                    is_same = served.comparer.same_output(answer["output"], output)
                    if not is_same or answer["label"] != served.tree.label(answer["output"]):
                        mismatch: Mismatch = {
                            "field": f"counterfactuals.{index}",
                            "stored": offer,
                            "recomputed": output,
                        }
                        again.mismatches.append(mismatch)
                again.checked.append("counterfactuals")
        except ModelError as error:
            again.note += f" The black box failed before all was checked: {error}"
        except (LookupError, TypeError, ValueError):
            pass
    return again
