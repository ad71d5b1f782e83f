"""The contributions of many rows at once, and each feature's importance by them."""

import numpy as np

from treestill._base.arrays import Floats, spread_of
from treestill._report.rows import Rows
from treestill._report.shapes import Importance
from treestill._tree.encoding import encode
from treestill._tree.frozen import ROWS_AT_ONCE, FrozenTree

ROWS_FOR_EFFECTS = 10_000


def effects_of(tree: FrozenTree, matrix: Floats) -> dict[str, Floats]:
    """Return the (rows, scores) contributions, as explanations give them, of each feature that has any."""
    effects = np.zeros((len(tree.features) + 1, len(matrix), tree.flat.coefs.shape[1]))  # The last takes the padding.
    is_read = np.zeros(len(effects), dtype=bool)
    for start in range(0, len(matrix), ROWS_AT_ONCE):
        account = tree.flat.account(matrix[start : start + ROWS_AT_ONCE])
        effects[account.contributors, start + np.arange(len(account.leaves))[:, None]] = account.effects
        is_read[account.contributors] = True
    return {name: effects[column] for column, name in enumerate(tree.feature_names) if is_read[column]}


def importances(tree: FrozenTree, rows: Rows, spread: list[float]) -> list[Importance]:
    """Return every feature's importance, largest first."""
    matrix = encode(tree.features, rows.first(ROWS_FOR_EFFECTS).columns)
    effects = effects_of(tree, matrix)
    if tree.task == "multi_output" and tree.document["link"] == "log":
        # The effects are on the logarithms, which the outputs' own units do not stretch.
        spread = (spread_of(tree.score(matrix)[1]) * np.sign(spread)).tolist()
    # Several regression outputs have their own units, so each counts in its standard deviations.
    units = np.array([unit or np.inf for unit in spread]) if tree.task == "multi_output" else 1.0
    means = dict.fromkeys(tree.feature_names, 0.0)
    means |= {name: float(np.abs(effect / units).mean()) for name, effect in effects.items()}
    total, split_shares = sum(means.values()) or 1.0, tree.measures()["split_shares"]
    return [
        {"feature": name, "mean_effect": mean, "share": mean / total, "split_share": split_shares.get(name, 0.0)}
        for name, mean in sorted(means.items(), key=lambda entry: -entry[1])
    ]
