"""The contributions of many rows at once, and each feature's importance by them."""

from collections import defaultdict

import numpy as np

from treestill._base.arrays import Floats, spread_of
from treestill._report.rows import Rows
from treestill._report.shapes import Importance
from treestill._tree.encoding import encode
from treestill._tree.frozen import FrozenTree

ROWS_FOR_EFFECTS = 10_000


def effects_of(tree: FrozenTree, matrix: Floats) -> dict[str, Floats]:
    """Return the (rows, scores) contributions, as explanations give them, of each feature that has any."""
    evaluator, root = tree.evaluator, tree.nodes[0]
    effects: dict[str, Floats] = defaultdict(lambda: np.zeros((len(matrix), len(root["mean_score"]))))
    pending = [(root, np.arange(len(matrix)))]
    while pending:
        node, rows = pending.pop()
        if "leaf" in node:
            for term, values in zip(
                node["leaf"]["terms"], evaluator.term_values(node["leaf"], matrix, rows), strict=True
            ):
                effects[term["feature"]][rows] += (values - term["mean"])[:, None] * term["coef"]
            continue
        name = node["split"]["feature"]
        left = evaluator.goes_left(node["split"], matrix[rows, evaluator.column[name]])
        for child, taken in ((tree.nodes[node["left"]], rows[left]), (tree.nodes[node["right"]], rows[~left])):
            if len(taken):
                effects[name][taken] += np.subtract(child["mean_score"], node["mean_score"])
                pending.append((child, taken))
    return dict(effects)


def importances(tree: FrozenTree, rows: Rows, spread: list[float]) -> list[Importance]:
    """Return every feature's importance, largest first."""
    matrix = encode(tree.features, rows.first(ROWS_FOR_EFFECTS).columns)
    effects = effects_of(tree, matrix)
    if tree.task == "multi_output" and tree.document["link"] == "log":
        # The effects are on the logarithms, which the outputs' own units do not stretch.
        spread = (spread_of(tree.evaluator.run(matrix)[1]) * np.sign(spread)).tolist()
    # Several regression outputs have their own units, so each counts in its standard deviations.
    units = np.array([unit or np.inf for unit in spread]) if tree.task == "multi_output" else 1.0
    means = dict.fromkeys(tree.feature_names, 0.0)
    means |= {name: float(np.abs(effect / units).mean()) for name, effect in effects.items()}
    total, split_shares = sum(means.values()) or 1.0, tree.measures()["split_shares"]
    return [
        {"feature": name, "mean_effect": mean, "share": mean / total, "split_share": split_shares.get(name, 0.0)}
        for name, mean in sorted(means.items(), key=lambda entry: -entry[1])
    ]
