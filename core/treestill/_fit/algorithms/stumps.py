"""Writes the mean of several stumps as an ordinary leaf: an intercept and one-feature terms."""

import numpy as np

from treestill._base.arrays import Floats, Indices, Mask
from treestill._fit.growth.freeze import freeze_split
from treestill._fit.growth.node import Cut
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit, Term
from treestill._tree.document import ALL_NUMBERS, Side, Split, Stump

_FEWEST_STUMPS = 2


def average_stumps(sample: Sample, rows: Indices, cuts: list[Cut], max_terms: int | None) -> LeafFit | None:
    """Return the leaf that averages the first cuts that fit into `max_terms`, or None if fewer than two do."""
    if len(cuts) < _FEWEST_STUMPS:
        return None
    stumps: list[Stump] = []
    terms: list[Term] = []
    fill: dict[int, float] = {}
    intercept, coef = np.zeros(sample.target.shape[1]), []
    for cut in cuts:
        values = sample.x[rows, cut.column]
        left = cut.goes_left(values)
        split = freeze_split(sample, cut, rows[left], rows[~left])
        base, indicators = _as_terms(cut, split)
        if max_terms is not None and len(terms) + len(indicators) > max_terms:
            break
        means = {"left": sample.target[rows[left]].mean(axis=0), "right": sample.target[rows[~left]].mean(axis=0)}
        step = means["right" if base == "left" else "left"] - means[base]
        intercept += means[base]
        terms += indicators
        coef += [step] * len(indicators)
        if any(term.basis == "step" for term in indicators):
            fill[cut.column] = _stand_in(values, left if split["missing"] == "left" else ~left)
        stumps.append(
            {
                "split": split,
                "left": {"n": int(left.sum()), "output": means["left"].tolist()},
                "right": {"n": int((~left).sum()), "output": means["right"].tolist()},
            }
        )
    if len(stumps) < _FEWEST_STUMPS:
        return None
    fit = LeafFit(terms, fill, intercept / len(stumps), np.array(coef) / len(stumps), 0.0, 1.0 + len(stumps), stumps)
    fit.sse = float(((fit.scores(sample.x, rows) - sample.target[rows]) ** 2).sum())
    return fit


def _as_terms(cut: Cut, split: Split) -> tuple[Side, list[Term]]:
    """Return a base side, and terms whose sum is 1 on the other side and 0 on that one."""
    if "threshold" in split:
        if split["threshold"] == ALL_NUMBERS:
            return "left", [Term(cut.column, "missing")]
        return "left", [Term(cut.column, "step", split["threshold"])]
    # An unseen level is in no set, so its side has to be the base.
    base = split["unseen"]
    levels = cut.right_levels if base == "left" else cut.left_levels
    terms = [Term(cut.column, "in", levels=levels)] if levels else []
    if split["missing"] != base:
        terms.append(Term(cut.column, "missing"))
    return base, terms


def _stand_in(values: Floats, side: Mask) -> float:
    """Return the median of the side that missing values take, so that filling them in sends them there."""
    return float(np.nanquantile(values[side], 0.5, method="lower"))
