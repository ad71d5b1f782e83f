"""The features whose attributions make a group's decisions, or its outputs, differ from those of the other rows."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import ndtri

from treestill._attribute.attributor import Attributor
from treestill._base.arrays import Indices, take
from treestill._report.metrics import FEW_ROWS
from treestill._report.rows import Rows
from treestill._report.section_shapes import Gap
from treestill._tree.frozen import FrozenTree

_ROWS_IN_ALL, _LEAST_ROWS_A_GROUP = 4_000, 100
_MOST_FEATURES, _LEAST_SHARE = 5, 0.05


def group_gaps(
    groups: Sequence[Indices], rows: Rows, tree: FrozenTree, attributor: Attributor, level: float
) -> Iterator[Gap]:
    """Attributions add up to the output, so the differences of their means add up to the gap in mean outputs."""
    classes, sizes = tree.classes, np.array([len(own) for own in groups])
    answers = np.eye(len(classes))[tree.class_indices(rows.outputs)] if classes else rows.outputs
    most = max(_ROWS_IN_ALL // len(groups), _LEAST_ROWS_A_GROUP)
    effects = [attributor.shapley(take(rows.columns, own[:most])) for own in groups]
    means = np.array([own.mean(axis=0) for own in effects])
    variances = np.array([own.var(axis=0) / len(own) for own in effects])
    for index, own in enumerate(groups):
        others = np.where(np.arange(len(groups)) == index, 0, sizes) / (len(rows) - len(own))
        apart = (answers[own].mean(axis=0) - answers.mean(axis=0)) * len(rows) / (len(rows) - len(own))
        output = int(np.abs(apart).argmax()) if tree.task == "multiclass" else -1
        gap: Gap = {"difference": float(apart[output]), "features": []}
        if classes:
            gap["class"] = classes[output]
        chance = answers[:, output].std() * np.sqrt(1 / len(own) + 1 / (len(rows) - len(own)))
        if min(len(own), len(rows) - len(own)) >= FEW_ROWS and abs(apart[output]) > -ndtri(level / 2) * chance:
            parts = means[index, :, output] - others @ means[:, :, output]
            errors = np.sqrt(variances[index, :, output] + others**2 @ variances[:, :, output])
            shares = parts * np.sign(apart[output]) / (np.abs(parts).sum() or 1.0)
            gap["features"] = [
                {
                    "feature": attributor.legend.groups[at]["name"],
                    "effect": float(parts[at]),
                    "share": float(shares[at]),
                }
                for at in np.argsort(-np.abs(parts), kind="stable")[:_MOST_FEATURES]
                if abs(shares[at]) >= _LEAST_SHARE and abs(parts[at]) > 2 * errors[at]
            ]
        yield gap
