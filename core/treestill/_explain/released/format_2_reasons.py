"""How format 2 chooses and words its reasons and codes. It is released: no word or number of it may change."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from treestill._explain.codes import Code
from treestill._explain.reasons import (
    DIRECTIONS,
    MOST_REASONS,
    NEGLIGIBLE,
    NEGLIGIBLE_SHARE,
    SURE_ERRORS,
    background_words,
    brief,
    spell_value,
    two_digits,
)
from treestill._explain.shapes import Attributions, Effect, ReasonCode
from treestill._tree.document import Label
from treestill._tree.frozen import FrozenTree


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
        give = f" (± {two_digits(margin)})" if margin >= size / 200 else ""
        doubt = " That is within its margin of error." if margin > size else ""
        change = f"{'raises' if force.effect > 0 else 'lowers'} {moved} by {brief(size)}{unit}{give}"
        return f"{fact(entry)}, which {change}, compared with {background_words(attributions['against'])}.{doubt}"

    def no_reason(self, subject: Label | None, attributions: Attributions) -> str:
        others = background_words(attributions["against"])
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


class Candidate(NamedTuple):
    """A feature, or all of a code's features together. `entry` is the strongest of them."""

    force: Force
    entry: Effect
    code: Code | None = None

    @property
    def is_hidden(self) -> bool:
        return self.code is not None and not self.code.disclose


def summed_by_code(
    features: Sequence[Candidate], weigh: Callable[[Sequence[float], Sequence[float]], Force]
) -> list[Candidate]:
    members: dict[object, list[Candidate]] = {}
    for index, feature in enumerate(features):
        members.setdefault(index if feature.code is None else feature.code.code, []).append(feature)
    return [own[0] if len(own) == 1 else _summed(own, weigh) for own in members.values()]


def strongest_first(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Keep those that argue for the subject by more than rounding."""
    ranked = sorted(candidates, key=attrgetter("force.weight"), reverse=True)
    least = max(NEGLIGIBLE, NEGLIGIBLE_SHARE * ranked[0].force.weight, -NEGLIGIBLE_SHARE * ranked[-1].force.weight)
    return [candidate for candidate in ranked if candidate.force.weight > least]


def listed_codes(shown: Sequence[Candidate], is_trusted: bool) -> list[ReasonCode]:
    """`shown` are in order, and may be disclosed. A rank is certain if it is clear of both its neighbours, and of 0."""
    forces = [candidate.force for candidate in shown[: MOST_REASONS + 1]]
    gaps = [
        upper.weight - lower.weight > SURE_ERRORS * math.hypot(upper.doubt, lower.doubt)
        for upper, lower in pairwise(forces)
    ]
    is_clear = [True, *gaps, True]
    return [
        {
            "rank": rank + 1,
            "code": code.code if code else entry["feature"],
            "text": code.text_for(entry["value"], entry.get("median")) if code else fact(entry),
            "columns": list(code.columns if code else entry.get("columns") or [entry["feature"]]),
            "effect": force.effect,
            "error": force.error,
            "direction": "raises" if force.effect > 0 else "lowers",
            "certain": is_trusted and all(is_clear[rank : rank + 2]) and force.weight > SURE_ERRORS * force.doubt,
        }
        for rank, (force, entry, code) in enumerate(shown[:MOST_REASONS])
    ]


def _summed(members: Sequence[Candidate], weigh: Callable[[Sequence[float], Sequence[float]], Force]) -> Candidate:
    effects = [sum(parts) for parts in zip(*(member.entry["effect"] for member in members), strict=True)]
    errors = [math.hypot(*parts) for parts in zip(*(member.entry["error"] for member in members), strict=True)]
    return max(members, key=attrgetter("force.weight"))._replace(force=weigh(effects, errors))
