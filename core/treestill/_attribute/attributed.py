"""Attributions as arrays, the scale that they are on, and what all of a version's have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, IntFlag, auto
from functools import cached_property
from typing import Any, Literal, NamedTuple, NotRequired

from typing_extensions import TypedDict

from treestill._base.arrays import Array, Columns, Floats, Indices, Value, np
from treestill._tables.schema import LARGEST_MAGNITUDE, FeatureGroup
from treestill._tree.document import Label
from treestill._tree.encoding import Encoded, level_of

NONE = -1  # In place of an index, or of a yes or no that is not known.
Standing = Literal["low", "typical", "high"]
ScaleName = Literal["output", "log_odds", "log"]
MethodName = Literal["exact", "sampled", "proxy"]
# Nearer to 0 or 1 than this, a float32 probability says nothing of the odds.
_SUREST = 1e-7

STANDINGS: tuple[Standing, ...] = ("low", "typical", "high")


class Method(IntEnum):
    """Stored records hold these numbers."""

    PROXY = 0
    SAMPLED = 1
    EXACT = 2


class Review(IntFlag):
    """Why a person should look at an explanation before it is used. Stored records hold these bits."""

    UNANSWERED = auto()
    UNFAMILIAR = auto()
    UNMIXABLE = auto()
    UNACCOUNTED = auto()
    PRODUCTION_DIFFERS = auto()
    TREE_DISAGREES = auto()
    WITHHELD = auto()
    NO_REASON = auto()


@dataclass(frozen=True, kw_only=True)
class Legend:
    """What all the attributions of a version have in common. `medians` are the background's, by column."""

    scale: ScaleName
    against: Label | None
    baseline: list[float]
    groups: list[FeatureGroup]
    medians: dict[str, float]
    lone_class: Label | None = None  # The class of every reference row, if they all have the same.

    @cached_property
    def joint(self) -> list[int]:
        """The positions of the features that are not just one column."""
        return [at for at, group in enumerate(self.groups) if group["columns"] != [group["name"]]]

    def values(self, columns: Columns, rows: Encoded, position: Mapping[str, int]) -> Array:
        """Return (rows, features) values, as an explanation shows them."""
        values = rows.cells[:, [position[group["columns"][0]] for group in self.groups]]
        for at in self.joint:
            group = self.groups[at]
            values[:, at] = [value_of(group, cells) for cells in cells_of(columns, group["columns"])]
        return values


class Attributed(NamedTuple):
    """`effects` and `errors` are (rows, features, outputs), and `standings` index STANDINGS. The rest are by row."""

    effects: Floats
    errors: Floats
    standings: Indices
    calls: Indices
    budgets: Indices
    review: Indices
    methods: Indices
    walks: Indices  # On the model's trees.


def cells_of(columns: Columns, names: Sequence[str]) -> list[list[Any]]:
    """Return each row's cells in these columns, with None for a missing one."""
    rows = zip(*(columns[name].tolist() for name in names), strict=True)
    return [[None if cell != cell else cell for cell in row] for row in rows]


def value_of(group: FeatureGroup, cells: Sequence[Any]) -> Value:
    """A one-hot set's value is the level that is on. Any other group's lists its columns."""
    if "levels" in group and None not in cells and set(cells) <= {0, 1} and cells.count(1) <= 1:
        return group["levels"][cells.index(1)] if 1 in cells else f"none of {', '.join(group['levels'])}"
    if all(cell is None for cell in cells):
        return None
    spelled = ("missing" if cell is None else level_of(cell) for cell in cells)
    return ", ".join(f"{column}={cell}" for column, cell in zip(group["columns"], spelled, strict=True))


class AttributionReport(TypedDict):
    """An error is the summed squared error of the effects over their summed squares, measured on `measured_rows`."""

    scale: ScaleName
    method: NotRequired[MethodName]  # Of an ordinary row, by default.
    walks: NotRequired[int]
    not_read: NotRequired[str]  # Why the graph's own trees are not used.
    against: Label | None
    background_rows: int
    calls: int
    error: float
    error_without_calls: float
    measured_rows: int
    proxy_rows: int
    groups: dict[str, list[str]]


@dataclass(frozen=True)
class Scale:
    """Of two classes only the second gets a score, since the first is its mirror image."""

    name: ScaleName
    is_binary: bool

    def of(self, outputs: Floats) -> Floats:
        """Put (..., outputs) outputs on this scale. What is no answer becomes NaN."""
        outputs = np.where(np.abs(outputs) <= LARGEST_MAGNITUDE, outputs, np.nan)
        if self.name == "output":
            return outputs
        if self.name == "log":
            return np.log(np.where(outputs > 0, outputs, np.nan))
        sure = np.clip(outputs, _SUREST, None)
        return np.log(sure / np.clip(outputs.sum(axis=-1, keepdims=True) - outputs, _SUREST, None))

    def scores(self, outputs: Floats) -> Floats:
        return self.of(outputs)[..., int(self.is_binary) :]

    def outputs(self, scores: Floats) -> Floats:
        """Undo `scores`."""
        own = scores if self.name == "output" else np.exp(scores) if self.name == "log" else 1 / (1 + np.exp(-scores))
        return np.concatenate([1 - own, own], axis=-1) if self.is_binary else own

    def per_output(self, scores: Floats, mirror: float = -1.0) -> Floats:
        """Give changes of (..., scores) scores for every output. Their variances take a `mirror` of 1."""
        return scores * (mirror, 1.0) if self.is_binary else scores
