"""All that is known of some rows before anything is worded."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from treestill._attribute.counterfactuals.request import Counterfactual
from treestill._explain.reasons import MOST_REASONS
from treestill._tree.encoding import Encoded
from treestill._tree.flat import Account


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
    account: Account | None = None  # The tree's, which is not stored: it is worked out again to the last bit.

    def __len__(self) -> int:
        return len(self.figures)


def figures_type(outputs: int, features: int) -> np.dtype:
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
            ("method", "u1"),
            ("walks", "<u2"),
            ("calls", "<i4"),
            ("budget", "<i4"),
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
            ("effects", "<f8", (features, outputs)),
            ("errors", "<f8", (features, outputs)),
            ("code_effects", "<f8", (reasons,)),
            ("code_errors", "<f8", (reasons,)),
        ]
    )
