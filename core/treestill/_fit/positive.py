"""Outputs that are never below zero, such as rates and costs, and the log link that keeps a tree's so."""

from dataclasses import replace

import numpy as np

from treestill._base.arrays import Columns, Floats
from treestill._base.errors import ConfigError
from treestill._base.wording import percent
from treestill._fit.growth.node import Node
from treestill._fit.growth.sample import Sample
from treestill._tables.schema import Schema
from treestill._tree.frozen import FrozenTree


def check_link(link: str | None, outputs: Floats, schema: Schema) -> None:
    if link and schema.classes is not None:
        raise ConfigError("Config key 'link' is for a regressor, and this model is a classifier: remove it.")
    if link == "log" and (outputs.min() < 0 or not outputs.any(axis=0).all()):
        raise ConfigError(f"Link 'log' needs positive outputs, but the model gives {outputs.min():.4g}: remove link.")


def level_on_logs(root: Node, sample: Sample) -> None:
    """Give each leaf the log-scale intercept that brings its outputs closest to the black box's.

    Weighted logarithms lean towards the large outputs, so a leaf that is fitted to them is too high.
    """
    least = sample.target.min(axis=0)
    for leaf in root.leaves():
        slopes = leaf.fit.scores(sample.x, leaf.rows) - leaf.fit.intercept
        top = slopes.max(axis=0)
        shape = np.exp(slopes - top)
        level = (shape * sample.outputs[leaf.rows]).sum(axis=0) / (shape**2).sum(axis=0)
        leaf.fit = replace(leaf.fit, intercept=np.log(level, out=least.copy(), where=level > 0) - top)


def sign_warnings(tree: FrozenTree, columns: Columns, outputs: Floats) -> list[str]:
    """Say when the tree goes below zero on rows whose black-box `outputs` never do."""
    if tree.document["link"] != "identity":
        return []
    never_negative = (outputs >= 0).all(axis=0) & outputs.any(axis=0)
    # An exact fit of a 0 can miss it by rounding alone.
    wrong = (tree.predict(columns) < -1e-6 * outputs.max(axis=0))[:, never_negative].any(axis=1)
    if not wrong.any():
        return []
    cure = ' Set link = "log" to keep it positive.' if never_negative.all() else ""
    share = percent(float(wrong.mean()), in_prose=True)
    return [f"The tree gives a negative output on {share} of the fitting rows, and the model on none.{cure}"]
