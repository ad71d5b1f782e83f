"""Chooses the attributions that argue for an answer, and puts them into sentences. Format 2 replays these words."""

from collections.abc import Sequence
from typing import NamedTuple

from treestill._explain.reasons import DIRECTIONS, brief, spell_value
from treestill._explain.shapes import Attributions, Effect
from treestill._tree.document import Label
from treestill._tree.frozen import FrozenTree

SURE_ERRORS = 1.96


class Force(NamedTuple):
    """What something does to the output at index `output`. `weight` ranks it, and `doubt` is that weight's error."""

    output: int
    effect: float
    error: float
    weight: float
    doubt: float


class Arguer:
    """Weighs and words the effects of one tree's black box. `spread` is its standard deviation per output."""

    def __init__(self, tree: FrozenTree, spread: Sequence[float]) -> None:
        self._classes, self._outputs, self._spread = tree.classes, tree.document["outputs"], spread

    def force(self, effects: Sequence[float], errors: Sequence[float], subject: Label | None) -> Force:
        """A regressor without a `subject` gets both directions, and the output that is moved most."""
        if self._classes is not None and subject is not None:
            index = self._classes.index(subject)
            return Force(index, effects[index], errors[index], effects[index], errors[index])
        sign = DIRECTIONS.get(str(subject))
        units = [1 / spread if spread else 0.0 for spread in self._spread]
        weights = [(sign * effect if sign else abs(effect)) * unit for effect, unit in zip(effects, units, strict=True)]
        index = weights.index(max(weights)) if sign or subject is None else self._outputs.index(subject)
        return Force(index, effects[index], errors[index], weights[index], errors[index] * units[index])

    def sentence(self, entry: Effect, force: Force, attributions: Attributions) -> str:
        """Its bracket is the 95% margin of the effect."""
        moved, factor, unit = self._target(force.output, attributions)
        size, margin = abs(force.effect) * factor, SURE_ERRORS * force.error * factor
        give = f" (± {_two_digits(margin)})" if margin >= size / 200 else ""
        doubt = " That is within its margin of error." if margin > size else ""
        change = f"{'raises' if force.effect > 0 else 'lowers'} {moved} by {brief(size)}{unit}{give}"
        return f"{fact(entry)}, which {change}, compared with {background_words(attributions)}.{doubt}"

    def no_reason(self, subject: Label | None, attributions: Attributions) -> str:
        others = background_words(attributions)
        if self._classes is not None:
            return f"No feature makes '{subject}' likelier for this row than for {others}."
        if subject in DIRECTIONS:
            return f"No feature makes the prediction {subject} for this row than for {others}."
        return f"No feature sets this row apart from {others}."

    def _target(self, output: int, attributions: Attributions) -> tuple[str, float, str]:
        if self._classes is None:
            return "the prediction" if len(self._outputs) == 1 else f"'{self._outputs[output]}'", 1.0, ""
        if attributions["scale"] == "log_odds":
            return f"the log-odds of '{self._classes[output]}'", 1.0, ""
        return f"the probability of '{self._classes[output]}'", 100.0, " points"


def fact(entry: Effect) -> str:
    """Say what a feature's value is and, for a number, how it stands in the background."""
    words = f"{entry['feature']} is {spell_value(entry['value'])}"
    if "standing" not in entry:
        return words
    return f"{words} ({entry['standing']}: the median is {spell_value(entry['median'])})"


def background_words(attributions: Attributions) -> str:
    against = attributions["against"]
    return "the average reference row" if against is None else f"the average '{against}' row"


def _two_digits(number: float) -> str:
    return brief(float(f"{number:.2g}"))
