"""Merges the splits along a path into one condition per feature, and puts conditions into words."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from treestill._base.arrays import Value
from treestill._tree.document import ALL_NUMBERS, Side, Split

EVERY_ROW = "all rows"
_PLAIN_LEVEL = re.compile(r'[^\s,{}"]+( [^\s,{}"]+)*')


def exact_number(number: float) -> str:
    """Print a number with no digit lost, so that a reader can apply a printed threshold by hand."""
    return repr(float(number)).removesuffix(".0")


def level_set(levels: Sequence[str]) -> str:
    """Print levels in braces, quoting those whose ends would otherwise be unclear."""
    spelled = (level if _PLAIN_LEVEL.fullmatch(level) else json.dumps(level, ensure_ascii=False) for level in levels)
    return "{" + ", ".join(spelled) + "}"


@dataclass(frozen=True)
class Condition:
    """What a path demands of one feature.

    A number passes if `above < x <= at_most`. A level passes if it is in `levels` or, when `unseen` is set,
    if it is not in `excluded`. A missing value passes when `missing` is set.
    """

    feature: str
    above: float = -math.inf
    at_most: float = math.inf
    levels: tuple[str, ...] | None = None
    excluded: tuple[str, ...] = ()
    unseen: bool = True
    missing: bool = True

    def narrowed(self, split: Split, side: Side) -> "Condition":
        """Return the condition after taking one side of a further split on this feature."""
        missing = self.missing and split["missing"] == side
        if "threshold" in split:
            if side == "left":
                return replace(self, at_most=min(self.at_most, split["threshold"]), missing=missing)
            return replace(self, above=max(self.above, split["threshold"]), missing=missing)
        taken, other = split["left_levels"], split["right_levels"]
        if side == "right":
            taken, other = other, taken
        takes_unseen = split["unseen"] == side
        carried = [level for level in self.levels or () if takes_unseen and level not in other]
        levels = tuple(dict.fromkeys([*filter(self.admits, taken), *carried]))
        excluded = tuple(dict.fromkeys([*self.excluded, *other]))
        return replace(self, levels=levels, excluded=excluded, unseen=self.unseen and takes_unseen, missing=missing)

    def admits(self, level: str) -> bool:
        return level in (self.levels or ()) or (self.unseen and level not in self.excluded)

    def in_words(self) -> str:
        """Describe the values that pass, leaving out the routes of missing values and unseen levels."""
        name, low, high = self.feature, exact_number(self.above), exact_number(self.at_most)
        if self.levels == () or self.above >= min(self.at_most, ALL_NUMBERS):
            return f"{name} is missing"
        if self.levels is not None:
            return f"{name} in {level_set(self.levels)}"
        if self.above == -math.inf:
            return f"{name} is given" if self.at_most >= ALL_NUMBERS else f"{name} <= {high}"
        return f"{name} > {low}" if self.at_most >= ALL_NUMBERS else f"{low} < {name} <= {high}"

    def in_words_for(self, value: Value) -> str:
        """Describe why this value passed. The words are always true of it."""
        if value is None:
            return f"{self.feature} is missing"
        if self.levels is not None and value not in self.levels:
            return f"{self.feature} not in {level_set(self.excluded)}" if self.excluded else f"{self.feature} is given"
        return self._words

    @cached_property
    def _words(self) -> str:
        return self.in_words()


def merge(steps: Iterable[tuple[Split, Side]]) -> list[Condition]:
    """Return one condition per feature, in the order of first use."""
    merged: dict[str, Condition] = {}
    for split, side in steps:
        name = split["feature"]
        merged[name] = merged.get(name, Condition(name)).narrowed(split, side)
    return list(merged.values())
