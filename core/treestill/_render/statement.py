"""One decision on one printed page, for a reader who is not technical."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

from jinja2 import Template
from markupsafe import Markup

from treestill._base.wording import listed
from treestill._evidence.standing import History, last_before, standing_when_stored, standing_words
from treestill._explain.codes import ReasonTable
from treestill._explain.figures import counterfactual_words
from treestill._explain.reasons import spell_value
from treestill._render.report_style import REPORT_CSS
from treestill._render.spelling import rounded
from treestill._render.templating import template_environment

_WITHHELD = "A reason that may not be disclosed has been left out."


def statement_html(
    explanation: Mapping[str, Any],
    history: History,
    table: ReasonTable | None,
    hidden: Collection[str],
    replaced_by: str | None,
) -> str:
    """`table` is the one that the explanation names. `hidden` is what the model's table withholds by now."""
    hidden = {*hidden, *(table.hidden if table else ())}
    effects = (explanation.get("attributions") or {}).get("effects", [])
    for entry in effects:  # One hidden column hides its group.
        if hidden & (names := {entry["feature"], *entry.get("columns", ())}):
            hidden |= names
    reasons = _reasons(explanation, effects, table)
    shown = [text for text, names in reasons if hidden.isdisjoint(names)]
    offers = [
        (counterfactual_words(offer), decision_words(offer["black_box"]))
        for offer in explanation.get("counterfactuals") or ()
        if hidden.isdisjoint(change["feature"] for change in offer["changes"])
    ]
    standing, answer = standing_when_stored(explanation, history), explanation["black_box"] or explanation["production"]
    return _template().render(
        css=Markup(REPORT_CSS),
        e=explanation,
        answer=answer,
        decision=decision_words(answer or explanation["surrogate"]),
        reasons=shown,
        cautions=_cautions(explanation, is_short=len(shown) < len(reasons)),
        offers=offers,
        standing=standing_words(standing),
        approval=standing["approval"] and last_before(history, "approvals", explanation["created_at"]),
        replaced_by=replaced_by,
    )


def decision_words(answer: Mapping[str, Any]) -> str:
    return ", ".join(rounded(one, 6) for one in answer["output"]) if answer["label"] is None else str(answer["label"])


def _reasons(
    explanation: Mapping[str, Any], effects: Sequence[Mapping[str, Any]], table: ReasonTable | None
) -> list[tuple[str, Collection[str]]]:
    """Return each reason with the features that it tells of. Without the table's words, it is the plain fact."""
    if not effects:
        values = {entry["feature"]: entry["value"] for entry in explanation["contributions"]}
        return [(f"{name} is {spell_value(values[name])}", [name]) for name in explanation["reason_features"]]
    codes = table.codes if table else []
    worded = {text for code in codes for text in (code.text, code.text_high, code.text_low, code.text_missing)}
    reasons: list[tuple[str, Collection[str]]] = []
    for code in explanation["reason_codes"]:
        own = [one for one in effects if {one["feature"], *one.get("columns", ())} & {*code["columns"]}]
        fact = listed([f"{one['feature']} is {spell_value(one['value'])}" for one in own], joiner="and")
        if explanation["surrogate"]["label"] is None:
            fact += f", which {code['direction']} the result"
        reasons.append((code["text"] if code["text"] in worded else fact, [one["feature"] for one in own]))
    return reasons


def _cautions(explanation: Mapping[str, Any], *, is_short: bool) -> list[str]:
    causes = {*explanation.get("review_causes", ["withheld"] if explanation.get("needs_review") else [])}
    production = explanation["production"]
    cautions = {
        "The score that was reported for this case is not the one that this version gives, so this may not be the "
        "decision that was made.": production and production["matches"] is False,
        "These reasons come from a simplified copy of the model, and may not be the model's own.": not explanation.get(
            "attributions"
        ),
        "These reasons are less sure than usual, and a person should review them.": causes
        - {"withheld", "no_reason", "production_differs"},
        _WITHHELD: is_short or "withheld" in causes,
    }
    return [caution for caution, holds in cautions.items() if holds]


@cache
def _template() -> Template:
    return template_environment().get_template("statement.html")
