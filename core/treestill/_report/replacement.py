"""How many rows would move, and how far, if the tree took the black box's place."""

import numpy as np

from treestill._report.metrics import Yardstick
from treestill._report.rows import Scored
from treestill._report.section_shapes import Replacement


def replacement(yardstick: Yardstick, scored: Scored) -> Replacement:
    tree, before, after = yardstick.tree, scored.rows.outputs, scored.outputs
    is_relative = tree.classes is None and before.min() > 0
    spread = np.where(np.array(yardstick.spread) > 0, yardstick.spread, 1.0)
    moves = (np.abs(after - before) / (1.0 if tree.classes else before if is_relative else spread)).max(axis=1)
    return {
        "unit": "probability" if tree.classes else "output" if is_relative else "spread",
        "median_move": float(np.median(moves)),
        "moved_over_5": float((moves > 0.05).mean()),
        "moved_over_10": float((moves > 0.1).mean()),
        "moved_over_25": float((moves > 0.25).mean()),
        "flipped": float((tree.class_indices(before) != tree.class_indices(after)).mean()) if tree.classes else None,
        "unavailable": {} if tree.classes else {"flipped": "A regressor makes no decisions."},
    }
