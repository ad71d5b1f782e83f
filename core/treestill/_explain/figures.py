"""An explanation's attributions as one column of figures, for a page or a terminal."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from treestill._attribute.counterfactuals.request import Counterfactual
from treestill._base.wording import listed
from treestill._explain.reasons import SURE_ERRORS, background_words, spell_value
from treestill._tree.frozen import FrozenTree

TARGET_ALREADY_MET = "The row already meets the counterfactuals' target, so nothing need change."
_REVIEW_CAUSES = {
    "unanswered": "The model cannot take this row, so it has no reasons.",
    "unfamiliar": "The row is unlike the reference rows and the model was not asked, so its reasons are rough.",
    "unmixable": "The model cannot take some mixtures of rows, so the reasons may be further off than their margins.",
    "unaccounted": "The reasons do not account for production's score.",
    "production_differs": "Production's score is not the model file's.",
    "tree_disagrees": "The reasons are the tree's, and the tree disagrees with the model on this row.",
    "withheld": "A reason that may not be disclosed was left out.",
    "no_reason": "No feature argues for this answer.",
}


class Figure(NamedTuple):
    """`margin` is the 95% margin of `effect`."""

    feature: str
    value: str
    effect: float
    margin: float


class Figures(NamedTuple):
    """`baseline` plus the effects is `total`. `source` says how they were found."""

    unit: str
    background: str
    source: str
    baseline: float
    effects: list[Figure]
    total: float


def attribution_figures(explanation: Mapping[str, Any], tree: FrozenTree | None, most: int) -> list[Figures]:
    """Return a column for the class that the reasons are about, or for each output. Effects past `most` are summed."""
    attributions, subject = explanation["attributions"], explanation["reasons_for"]
    width, factor = len(attributions["baseline"]), 1.0
    if explanation["surrogate"]["label"] is None:
        names = tree.document["outputs"] if tree else [f"output {index + 1}" for index in range(width)]
        units = {index: "the prediction" if width == 1 else f"'{name}'" for index, name in enumerate(names)}
        units = {index: "the logarithm of " * (attributions["scale"] == "log") + unit for index, unit in units.items()}
    else:
        is_probability = attributions["scale"] == "output"
        factor, unit = (100.0, "the probability of {} (points)") if is_probability else (1.0, "the log-odds of {}")
        classes = tree.classes or [] if tree else []
        # Without its tree, a record does not say which output is which class.
        units = {index: unit.format(f"class {index + 1} of {width}") for index in range(width)}
        units = {classes.index(subject): unit.format(f"'{subject}'")} if subject in classes else units
    source = (
        "the model's own trees and coefficients, exactly"
        if attributions.get("method") == "exact"
        else "the proxy alone"
    )
    if attributions["calls"]:
        source = f"the proxy, corrected by {attributions['calls']:,} calls to the black box"
    elif attributions.get("walks"):
        source = f"{attributions['walks']:,} walks on the model's own trees and coefficients"
    columns = []
    for index, unit in units.items():
        effects = [
            Figure(
                entry["feature"],
                spell_value(entry["value"]),
                factor * entry["effect"][index],
                factor * SURE_ERRORS * entry["error"][index],
            )
            for entry in attributions["effects"]
        ]
        effects.sort(key=lambda figure: -abs(figure.effect))
        if len(effects) > most:
            rest = effects[most - 1 :]
            margin = math.hypot(*(figure.margin for figure in rest))
            effects[most - 1 :] = [Figure(f"({len(rest)} others)", "", sum(figure.effect for figure in rest), margin)]
        baseline = factor * attributions["baseline"][index]
        total = baseline + sum(figure.effect for figure in effects)
        columns.append(Figures(unit, background_words(attributions["against"]), source, baseline, effects, total))
    return columns


def review_words(explanation: Mapping[str, Any]) -> str:
    """Say why it needs review. Before format 3 there was only one cause."""
    return " ".join(_REVIEW_CAUSES[cause] for cause in explanation.get("review_causes") or ["withheld"])


def was_searched(explanation: Mapping[str, Any]) -> bool:
    """A row that is at its target has an empty list of counterfactuals too, though none was looked for."""
    return explanation.get("counterfactuals") is not None and TARGET_ALREADY_MET not in explanation["warnings"]


def counterfactual_words(offer: Counterfactual) -> str:
    """Say what changes."""
    changes = (
        f"{change['feature']} from {spell_value(change['from'])} to {spell_value(change['to'])}"
        for change in offer["changes"]
    )
    return listed([*changes], joiner="and")
