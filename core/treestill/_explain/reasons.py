"""The tree's own reasons, which format 1 gives: the contributions that argue for an answer, in sentences."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from treestill._base.arrays import Value
from treestill._base.errors import DataError
from treestill._tree.document import Label
from treestill._tree.encoding import level_of
from treestill._tree.explanation import Contribution, TreeExplanation
from treestill._tree.frozen import FrozenTree

MOST_REASONS = 4
SURE_ERRORS = 1.96
DIRECTIONS = {"higher": 1, "lower": -1}
# An effect this small is rounding, not a reason: beside the outputs' spread, or beside the row's largest effect.
NEGLIGIBLE, NEGLIGIBLE_SHARE = 1e-9, 1e-4


class Reason(NamedTuple):
    """The tree says that this value moves the output at index `output` by `effect`. `weight` ranks reasons."""

    feature: str
    value: Value
    output: int
    effect: float
    weight: float


class Reasoner:
    """The reasons of one tree. `spread` is the black box's standard deviation per output."""

    def __init__(self, tree: FrozenTree, spread: Sequence[float]) -> None:
        self._classes = tree.classes
        self._link = tree.document["link"]
        self._outputs = tree.document["outputs"]
        self._spread = spread
        named = self._outputs if len(self._outputs) > 1 else []
        self.subjects: list[Label] = self._classes or [*DIRECTIONS, *named]
        self._choices = {str(choice): choice for choice in self.subjects}

    def resolve(self, asked: Label) -> Label:
        """Return the class, direction or output that a request names, in the tree's own spelling."""
        name = str(level_of(asked))
        if name not in self._choices:
            choices = ", ".join(f"'{choice}'" for choice in list(self._choices)[:50])
            raise DataError(f"Reasons cannot be given for {asked!r:.60}. Choose one of: {choices}.")
        return self._choices[name]

    def rank(self, explanation: TreeExplanation, subject: Label | None) -> list[Reason]:
        """Return what argues for `subject`, strongest first. A regressor without one gets both directions."""
        if self._classes is not None and subject is not None:
            index, score = self._classes.index(subject), explanation["score"]
            reasons = [self._for_class(entry, index, score) for entry in explanation["contributions"]]
        else:
            reasons = [self._for_value(entry, subject) for entry in explanation["contributions"]]
        least = max([NEGLIGIBLE, *(NEGLIGIBLE_SHARE * abs(reason.weight) for reason in reasons)])
        return sorted((reason for reason in reasons if reason.weight > least), key=lambda reason: -reason.weight)

    def sentence(self, reason: Reason) -> str:
        fact = f"{reason.feature} is {spell_value(reason.value)}"
        if self._classes is not None:
            scale = "score" if self._link == "probability" else "log-odds"
            return (
                f"{fact}, which raises the {scale} of class '{self._classes[reason.output]}' by {brief(reason.effect)}."
            )
        moved = "the prediction" if len(self._outputs) == 1 else f"'{self._outputs[reason.output]}'"
        moved = f"the logarithm of {moved}" if self._link == "log" else moved
        return f"{fact}, which {'raises' if reason.effect > 0 else 'lowers'} {moved} by {brief(abs(reason.effect))}."

    def no_reason(self, subject: Label | None) -> str:
        if self._classes is not None:
            return f"By the tree, no feature makes class '{subject}' likelier for this row than for the average row."
        if subject in DIRECTIONS:
            return f"By the tree, no feature makes the prediction {subject} for this row than for the average row."
        return "By the tree, no feature sets this row apart from the average row."

    def _for_class(self, entry: Contribution, index: int, score: list[float]) -> Reason:
        effects = entry["effect"]
        if self._link == "logistic":
            effect = effects[0] if index else -effects[0]
        elif self._link == "softmax":
            # A feature can favour a class by lowering its rivals' scores, so the class's own effect is not enough.
            without = [total - part for total, part in zip(score, effects, strict=True)]
            effect = _log_odds(score, index) - _log_odds(without, index)
        else:
            effect = effects[index]
        return Reason(entry["feature"], entry["value"], index, effect, effect)

    def _for_value(self, entry: Contribution, subject: Label | None) -> Reason:
        sign = DIRECTIONS.get(str(subject))
        weights = [
            (sign * effect if sign else abs(effect)) / spread if spread else 0.0
            for effect, spread in zip(entry["effect"], self._spread, strict=True)
        ]
        index = weights.index(max(weights)) if sign or subject is None else self._outputs.index(subject)
        return Reason(entry["feature"], entry["value"], index, entry["effect"][index], weights[index])


def brief(number: float) -> str:
    """Print three significant digits, but every digit before the decimal point."""
    return f"{number:,.0f}" if 100 <= abs(number) < 1e15 else f"{number:.3g}"


def two_digits(number: float) -> str:
    return brief(float(f"{number:.2g}"))


def background_words(against: Label | None) -> str:
    return "the average reference row" if against is None else f"the average '{against}' row"


def spell_value(value: Value) -> str:
    if value is None:
        return "missing"
    if isinstance(value, str):
        return f"'{value:.80}'"
    # Seven digits hide the tail that a float32 grows in float64.
    return f"{value:.0f}" if 1e7 <= abs(value) < 1e15 else f"{value:.7g}"


def _log_odds(scores: list[float], index: int) -> float:
    rivals = scores[:index] + scores[index + 1 :] or scores
    highest = max(rivals)
    return scores[index] - highest - math.log(sum(math.exp(rival - highest) for rival in rivals))
