"""Recomputes a stored explanation by the rules of its own format, and says where the two differ."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from treestill._attribute.attributed import NONE, STANDINGS, Attributed, Legend, Method, Review, Scale
from treestill._attribute.attributor import Ask
from treestill._attribute.walks import Walker
from treestill._base.arrays import Row
from treestill._base.config import MOST_ATTRIBUTION_CALLS
from treestill._base.errors import DataError
from treestill._base.limits import Limits
from treestill._base.wording import listed, quoted
from treestill._explain.codes import ReasonTable
from treestill._explain.comparing import Comparer
from treestill._explain.explainer import Asked, Explainer, Oracle, remarks_on
from treestill._explain.format_3 import Format3
from treestill._explain.released.format_1 import Format1
from treestill._explain.released.format_2 import Format2, warned_once
from treestill._explain.shapes import Attributions, ExplanationBody, Mismatch, Replay, Trust
from treestill._tables.column import Column
from treestill._tables.instances import InstanceReader, Instances
from treestill._tree.encoding import level_of
from treestill._tree.explanation import Answer
from treestill._tree.frozen import FrozenTree

_SHAPE = TypeAdapter(Attributions)
_SAME_SUM, _SAME_PROBABILITY = 1e-9, 1e-4
# Of the row's largest effect. The black box is float32, and another processor rounds it otherwise.
_SAME_EFFECT = 1e-3
# Another machine's `exp` may differ in the last digits.
_SAME_NUMBER = 1e-9
_MOST_MISMATCHES = 50
_ATTRIBUTIONS_NOTES = {
    True: "",
    False: " The attributions were taken as given: the reasons follow from them, and they add up to any stored output.",
}
# A released format's rules never change, not even a word of them. What needs other rules takes a new number.
_FORMATS = (1, 2, 3)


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
        is_off = is_whole and any(
            abs(total - goal) > _SAME_SUM * size for (total, size), goal in zip(sums, wanted, strict=True)
        )
        if is_off and stored["scale"] == "log_odds" and (stored.get("walks") or stored.get("method") == "exact"):
            # Near 0 or 1 the runtime's probability is too coarse to show the margin that the trees give.
            own = Scale("log_odds", is_binary=False).outputs(np.array([total for total, _ in sums]))
            is_off = not np.allclose(own, answer["output"], rtol=0, atol=_SAME_PROBABILITY)
        if is_off or not is_whole:
            yield {"field": "attributions", "stored": [total for total, _ in sums], "recomputed": wanted}
    if again is not None:
        yield from _effect_differences(stored, again)


def _effect_differences(stored: Attributions, again: Attributions) -> Iterator[Mismatch]:
    for field in ("scale", "method", "against", "walks", "calls", "baseline"):
        if field in stored and stored.get(field) != again.get(field):
            yield {"field": f"attributions.{field}", "stored": stored.get(field), "recomputed": again.get(field)}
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
    format_of(stored)
    recomputed: dict[str, Any] = {"tree_sha256": tree.sha256}
    mismatches: list[Mismatch] = []
    try:
        recomputed |= _explain_again(stored, tree, report, columns, table)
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
        if not Comparer(tree, report).same_output(answer["output"], black_box):
            now = list(black_box) if all(map(math.isfinite, black_box)) else None
            mismatches.append({"field": "black_box.output", "stored": answer["output"], "recomputed": now})
    else:
        recomputed.pop("black_box", None)
    if given := recomputed.pop("attributions", None):
        mismatches += attribution_faults(given, answer, attributions)
        note += _ATTRIBUTIONS_NOTES[attributions is not None]
    checked = [*recomputed, "warnings", *(["attributions"] if given and attributions else [])]
    return {"match": not mismatches, "checked": checked, "mismatches": mismatches[:_MOST_MISMATCHES], "note": note}


def attribute_again(
    explainer: Explainer, stored: Mapping[str, Any], instances: Instances, ask: Ask | None, walker: Walker | None
) -> Attributions | None:
    """Return what the version's proxy gives a stored row, from its stored output and with its stored budget."""
    given = stored["attributions"]
    output, budget = stored["black_box"] and stored["black_box"]["output"], int(given["budget"])
    outputs = np.array([output], dtype=np.float64) if output else None
    oracle = Oracle(
        outputs=outputs, ask=ask if budget else None, walker=None if given.get("method") == "proxy" else walker
    )
    is_hurried = given.get("walks") == (explainer.attributor and explainer.attributor.walks_for(0))
    asked = Asked(
        calls=min(budget, MOST_ATTRIBUTION_CALLS) or (0 if is_hurried or not given.get("walks") else None),
        wary=format_of(stored) > 2,
    )
    facts = explainer.facts(instances, asked, oracle)
    facts.figures["review"] = 0  # Format 2 gave attributions even to a row that the model cannot take.
    return explainer.format.wording(None).explanations(facts)[0]["attributions"]


def format_of(stored: Mapping[str, Any]) -> int:
    """One without a number is format 1. Raises `DataError` for a format that this release does not know."""
    number = stored.get("format", 1)
    if type(number) is not int or number not in _FORMATS:
        known = listed(_FORMATS, joiner="and")
        detail = f"The explanation has format {number!r:.20}, and this release replays {known}. Upgrade Treestill."
        raise DataError(detail, "unknown_format")
    return number


def _explain_again(
    stored: Mapping[str, Any], tree: FrozenTree, report: Trust, columns: Sequence[Column], table: ReasonTable | None
) -> Mapping[str, Any]:
    instances = InstanceReader(list(columns), Limits()).read([stored["instance"]])
    row, number = instances.row(0), format_of(stored)
    answer, production = (stored.get(field) and stored[field]["output"] for field in ("black_box", "production"))
    attributions = checked_attributions(stored["attributions"], row) if number > 1 else None
    if number == 3:
        return _in_format_3(stored, tree, report, instances, answer, production, attributions, table)
    warnings = [*instances.warnings.get(0, {}).values()]
    asked: dict[str, Any] = {"reasons_for": stored.get("reasons_for"), "production": production, "warnings": warnings}
    if number == 1:
        return Format1(tree, report).explain(row, answer, **asked)
    body = Format2(tree, report).explain(row, answer, attributions=attributions, table=table, **asked)
    if not _has_warnings(stored, body["warnings"]):
        body["warnings"] = warned_once(body["warnings"], row)
    return body


def _in_format_3(
    stored: Mapping[str, Any],
    tree: FrozenTree,
    report: Trust,
    instances: Instances,
    answer: Sequence[float] | None,
    production: Sequence[float] | None,
    attributions: Attributions | None,
    table: ReasonTable | None,
) -> ExplanationBody:
    """What only the black box and the proxy could tell is taken as it is stored."""
    causes = Review(sum(Review[cause.upper()] for cause in set(stored["review_causes"])))
    legend, attributed, entries = None, None, attributions["effects"] if attributions else []
    if attributions:
        legend = Legend(
            scale=attributions["scale"],
            against=attributions["against"],
            baseline=attributions["baseline"],
            groups=[{"name": one["feature"], "columns": one.get("columns", [one["feature"]])} for one in entries],
            medians={one["feature"]: one["median"] for one in entries if "median" in one},
        )
        standings = [STANDINGS.index(one["standing"]) if "standing" in one else NONE for one in entries]
        own = [one["effect"] for one in entries], [one["error"] for one in entries], standings
        given = attributions["calls"], attributions["budget"], int(causes & (Review.UNFAMILIAR | Review.UNMIXABLE))
        how = Method[attributions["method"].upper()], attributions["walks"]
        attributed = Attributed(*(np.array([part]) for part in (*own, *given, *how)))
    newest = Format3(tree, report, legend)
    facts = newest.facts(
        instances.columns,
        tree.encoder(instances.columns, 1),
        outputs=np.array([answer or [np.nan] * len(report["spread"])], dtype=np.float64),
        production=newest.comparer.production_outputs([production], 1),
        unanswered=np.array([Review.UNANSWERED in causes and not answer]),
        attributed=attributed,
        remarks=remarks_on(instances),
        reasons_for=stored["reasons_for"],
        table=table,
    )
    for at in legend.joint if legend else ():
        facts.values[0, at] = entries[at]["value"]
    return newest.wording(table).explanations(facts)[0]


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
