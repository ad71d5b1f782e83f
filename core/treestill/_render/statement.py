"""One decision on one printed page, for a reader who is not technical."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from treestill._base.wording import listed
from treestill._evidence.standing import History, last_before, standing_when_stored
from treestill._explain.codes import ReasonTable
from treestill._explain.figures import counterfactual_words, was_searched
from treestill._explain.format_3_words import Wording
from treestill._explain.reasons import spell_value
from treestill._render.spelling import rounded
from treestill._render.templating import render
from treestill._report.shapes import FidelityReport
from treestill._tree.frozen import FrozenTree

Record = Mapping[str, Any]
Version = tuple[FrozenTree, FidelityReport] | None
_MOST_FACTS = 5


def statement_html(
    explanation: Record,
    version: Version,
    history: History,
    table: ReasonTable | None,
    hidden: Collection[str],
    replaced_by: str | None,
) -> str:
    """`table` is the one that the explanation names. `hidden` is what the model's table withholds by now.

    A `version` that was withdrawn is None.
    """
    effects = (explanation.get("attributions") or {}).get("effects") or explanation["contributions"]
    groups = [_names(entry) for entry in (*effects, *explanation["contributions"])]
    hidden = {*hidden, *(table.hidden if table else ())}
    # A group that this record does not know may still be in it, as columns with the group's stem.
    unplaced = tuple(hidden.difference(*groups))
    hidden |= {name for names in groups for name in names if name.startswith(unplaced)}
    hidden = hidden.union(*(names for names in groups if names & hidden))  # One hidden column hides its group.
    width = len(explanation["surrogate"]["output"])
    outputs = version[0].document["outputs"] if version else [f"output {at + 1}" for at in range(width)]
    reasons = [*_reasons(explanation, effects, outputs, table, version)]
    found, answer = explanation.get("counterfactuals") or (), explanation["black_box"] or explanation["production"]
    offers = [offer for offer in found if hidden.isdisjoint(change["feature"] for change in offer["changes"])]
    shown = [text for text, names in reasons if hidden.isdisjoint(names)]
    causes = {*explanation.get("review_causes", ["withheld"] if explanation.get("needs_review") else [])}
    return render(
        "statement.html",
        e=explanation,
        answer=answer,
        in_words=lambda one: decision_words(one, outputs),
        reasons=shown,
        is_short=len(shown) < len(reasons) or "withheld" in causes,
        needs_review=causes - {"withheld", "no_reason", "production_differs"} or unplaced,
        offers=[(counterfactual_words(offer), offer["black_box"]) for offer in offers],
        was_searched=was_searched(explanation),
        standing=standing_when_stored(explanation, history),
        approval=last_before(history, "approvals", explanation["created_at"]),
        replaced_by=replaced_by,
    )


def decision_words(answer: Record, outputs: Sequence[object] = ()) -> str:
    if answer["label"] is not None:
        return str(answer["label"])
    figures = [rounded(one, 6) for one in answer["output"]]
    return ", ".join(map("{} {}".format, outputs, figures) if outputs[1:] else figures)


def _names(effect: Record) -> set[str]:
    return {effect["feature"], *effect.get("columns", ())}


def _reasons(
    explanation: Record, effects: Sequence[Record], outputs: Sequence[Any], table: ReasonTable | None, version: Version
) -> Iterator[tuple[str, Collection[str]]]:
    """Yield each reason with the features that it tells of. Without the table's words, it is the plain fact."""
    is_regressor, ways = explanation["surrogate"]["label"] is None, ("lowers", "raises")
    known = table.codes if table else []
    texts = {text for one in known for text in (one.text, one.text_high, one.text_low, one.text_missing) if text}
    codes = explanation.get("reason_codes") or [{"columns": [name]} for name in explanation["reason_features"]]
    for code in codes:
        own = [one for one in effects if _names(one) & {*code["columns"]}]
        text = listed([f"{one['feature']} is {spell_value(one['value'])}" for one in own], _MOST_FACTS, joiner="and")
        totals = [sum(parts) for parts in zip(*(one["effect"] for one in own), strict=True)]
        if is_regressor and outputs[1:]:
            # A code's effect is on one of the outputs, and the tree's own reason speaks of them all.
            gaps = [abs(total - code.get("effect", total)) for total in totals]
            moves = zip(outputs, totals, gaps, strict=True)
            said = [f"{ways[total > 0]} {name}" for name, total, gap in moves if total and gap == min(gaps)]
            text += f", which {listed(said, _MOST_FACTS, joiner='and')}"
        elif is_regressor:
            text += f", which {ways[code.get('effect', totals[0]) > 0]} the result"
        is_worded = code.get("text") in texts and _is_argued_for(explanation, code, table, version)
        yield code["text"] if is_worded else text, [one["feature"] for one in own]


def _is_argued_for(explanation: Record, code: Record, table: ReasonTable | None, version: Version) -> bool:
    """Format 2 gave the table's words whichever way a reason argued, and so a refusal's words to an approval."""
    if explanation["format"] > 2 or version is None:
        return bool(explanation["format"] > 2)
    classes = version[0].classes
    subject = classes.index(explanation["reasons_for"]) if classes else int(code["effect"] <= 0)
    return subject == Wording(*version, None, table).worded_for
