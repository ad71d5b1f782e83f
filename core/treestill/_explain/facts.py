"""All that is known of some rows before anything is worded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntFlag, auto
from functools import cached_property
from typing import Any, NamedTuple, TypedDict

import numpy as np

from treestill._base.arrays import Columns, Floats, Indices, Value
from treestill._explain.reasons import MOST_REASONS
from treestill._explain.scales import ScaleName
from treestill._explain.shapes import Counterfactual, Standing
from treestill._inputs.schema import FeatureGroup
from treestill._tree.document import Label
from treestill._tree.encoding import Encoded, level_of

NONE = -1  # In place of an index, or of a yes or no that is not known.
STANDINGS: tuple[Standing, ...] = ("low", "typical", "high")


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

    def values(self, columns: Columns, rows: Encoded, position: Mapping[str, int]) -> np.ndarray:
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


class Remarks(TypedDict, total=False):
    """What a few rows have besides their figures. `cells` has the reader's warnings, by column."""

    cells: dict[str, str]
    warnings: list[str]
    counterfactuals: list[Counterfactual] | None
    tree_reasons: list[tuple[str, str]]  # Features and sentences, for a version that has no proxy.


@dataclass(frozen=True)
class Facts:
    """`figures` has a record of `figures_type` for each row, and `values` its features' values."""

    figures: np.ndarray
    rows: Encoded
    values: np.ndarray
    remarks: list[Remarks]

    def __len__(self) -> int:
        return len(self.figures)

    def __getitem__(self, rows: slice) -> "Facts":
        return Facts(self.figures[rows], self.rows.take(rows), self.values[rows], self.remarks[rows])


def figures_type(outputs: int, scores: int, contributors: int, features: int) -> np.dtype:
    """Stored records hold these bytes, so other fields need another format of explanation."""
    reasons = min(MOST_REASONS, features)
    return np.dtype(
        [
            ("leaf", "<i4"),
            ("review", "<u2"),
            ("decision", "<i2"),  # The class that the black box, or else production, the proxy or the tree gives.
            ("subject", "<i2"),  # What the reasons argue for: a class, or a regressor's direction or output.
            ("agrees", "i1"),  # The tree, with the black box or else production.
            ("matches", "i1"),  # Production, with the black box.
            ("calls", "<i4"),
            ("budget", "<i4"),
            ("contributors", "<i2", (contributors,)),
            ("standings", "i1", (features,)),
            ("reason_features", "<i2", (reasons,)),
            ("reason_outputs", "<i2", (reasons,)),
            ("codes", "<i2", (reasons,)),  # Positions in the table.
            ("code_features", "<i2", (reasons,)),  # The strongest of each code's features.
            ("code_outputs", "<i2", (reasons,)),
            ("certain", "?", (reasons,)),
            ("black_box", "<f8", (outputs,)),  # NaN if there is none, as is the next.
            ("production", "<f8", (outputs,)),
            ("surrogate", "<f8", (outputs,)),
            ("score", "<f8", (scores,)),
            ("contributions", "<f8", (contributors, scores)),
            ("effects", "<f8", (features, outputs)),
            ("errors", "<f8", (features, outputs)),
            ("code_effects", "<f8", (reasons,)),
            ("code_errors", "<f8", (reasons,)),
        ]
    )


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
