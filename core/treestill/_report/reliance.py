"""What the black box relies on, measured on the black box: features, their effects, and pairs that act together."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from treestill._attribute.attributor import Attributor
from treestill._attribute.ensemble.attributor import EnsembleAttributor
from treestill._attribute.ensemble.model import Ensemble
from treestill._base.arrays import Columns, Floats, spread_of
from treestill._report.probing import (
    Predict,
    Shuffles,
    as_shares,
    ask_what_if,
    curve_grid,
    set_to,
    swapped,
    units_of,
)
from treestill._report.rows import Rows, is_finite
from treestill._report.section_shapes import EffectCurve, Interaction, Reliance
from treestill._report.shapes import Importance
from treestill._tables.schema import FeatureGroup
from treestill._tree.frozen import FrozenTree

_SHUFFLED_IN_ALL, _LEAST_SHUFFLED, _MOST_SHUFFLED = 30_000, 30, 3_000
_ROWS_ATTRIBUTED = 1_000
_PROXY_NOISE, _SMALL_SHARE, _MOST_TIMES_THE_MOVE = 0.005, 0.05, 3
_CURVE_ROWS_IN_ALL, _LEAST_CURVE_ROWS, _MOST_CURVE_ROWS = 15_000, 10, 200
_MOST_CURVES = 100
_ROWS_FOR_VALUES = 10_000
_FEATURES_TO_PAIR, _PAIR_ROWS, _MOST_PAIRS, _LEAST_STRENGTH = 10, 200, 5, 0.001
_MINOR = f"Only the {_MOST_CURVES} leading features get a curve."
_NO_CURVE = "It has no values to list: it is a group of columns, free text or identifiers, or always missing."


def measure_reliance(
    tree: FrozenTree,
    predict: Predict,
    reference: Rows,
    groups: Sequence[FeatureGroup],
    attributor: Attributor | None,
    importance: Sequence[Importance],
    unnamed: Collection[str],
) -> tuple[list[Reliance], list[Interaction]]:
    """Both come largest first. The values of `unnamed` columns are never shown."""
    rows = reference.first(int(np.clip(_SHUFFLED_IN_ALL // len(groups), _LEAST_SHUFFLED, _MOST_SHUFFLED)))
    shuffles = Shuffles(tree, rows, ask_what_if(predict, rows, [swapped(rows, group["columns"]) for group in groups]))
    moves = shuffles.moves
    shares = as_shares(moves if attributor is None else _attributed(attributor, tree, reference, moves))
    ranked = np.argsort(-shares, kind="stable").tolist()
    used = {entry["feature"] for entry in importance if entry["share"] or entry["split_share"]}
    leading = ranked[:_MOST_CURVES]
    drawn = _curves(tree, predict, reference.first(_ROWS_FOR_VALUES), [groups[index] for index in leading], unnamed)
    curves = dict(zip(leading, drawn, strict=True))
    no_flips = {} if tree.classes else {"flipped": "A regressor makes no decisions."}
    reliance: list[Reliance] = [
        {
            "feature": groups[index]["name"],
            "share": float(shares[index]),
            "flipped": shuffles.flipped(index),
            "in_tree": not used.isdisjoint(groups[index]["columns"]),
            "curve": curves.get(index),
            "unavailable": no_flips
            | ({} if curves.get(index) else {"curve": _NO_CURVE if index in curves else _MINOR}),
        }
        for index in ranked
    ]
    if isinstance(attributor, EnsembleAttributor):
        predict = partial(_margins, attributor.ensemble)
        rows = replace(rows, outputs=predict(rows.columns))
    return reliance, _interactions(predict, tree, rows, groups, [i for i in ranked[:_FEATURES_TO_PAIR] if moves[i]])


def _margins(ensemble: Ensemble, columns: Columns) -> Floats:
    """On this scale the trees add up, so a sigmoid or an exp at the end makes no pair seem to act together."""
    margins = ensemble.margins(ensemble.place(columns))
    return margins - margins.mean(axis=1, keepdims=True) if ensemble.link == "softmax" else margins


def _attributed(attributor: Attributor, tree: FrozenTree, reference: Rows, moves: Floats) -> Floats:
    """Return each feature's share of the mean absolute attribution."""
    effects = attributor.shapley(reference.first(_ROWS_ATTRIBUTED).columns)
    if tree.task == "multi_output":
        effects = effects / units_of(tree, reference.outputs)
    shares, seen = as_shares(np.abs(effects).mean(axis=(0, 2))), as_shares(moves)
    if isinstance(attributor, EnsembleAttributor):
        return shares
    # The proxy's small shares are mostly its own error: it credits what the black box hardly uses, or misses it.
    bounded = np.clip(shares, seen / _MOST_TIMES_THE_MOVE, seen * _MOST_TIMES_THE_MOVE)
    return np.where(shares <= np.where(moves > 0, _SMALL_SHARE, _PROXY_NOISE), bounded, shares)


def _curves(
    tree: FrozenTree, predict: Predict, reference: Rows, groups: Sequence[FeatureGroup], unnamed: Collection[str]
) -> list[EffectCurve | None]:
    """Return the partial dependence of both models on each feature."""
    grids = [curve_grid(tree, reference, group, unnamed) for group in groups]
    points = sum(len(donors) for donors, _ in grids)
    rows = reference.first(int(np.clip(_CURVE_ROWS_IN_ALL // max(points, 1), _LEAST_CURVE_ROWS, _MOST_CURVE_ROWS)))
    changes = [
        set_to(reference, group["columns"], donor, len(rows))
        for group, (donors, _) in zip(groups, grids, strict=True)
        for donor in donors
    ]
    ends = np.cumsum([len(donors) for donors, _ in grids])[:-1]
    answers, imitations = (np.split(ask_what_if(model, rows, changes), ends) for model in (predict, tree.predict))
    curves: list[EffectCurve | None] = []
    for (_, values), own, imitated in zip(grids, answers, imitations, strict=True):
        # Every point is a mean over the same rows.
        whole = np.isfinite(own + imitated).all(axis=(0, 2))
        if values and whole.any():
            means = [outputs[:, whole].mean(axis=1).tolist() for outputs in (own, imitated)]
            curves.append({"values": values, "black_box": means[0], "surrogate": means[1]})
        else:
            curves.append(None)
    return curves


def _interactions(
    predict: Predict, tree: FrozenTree, shuffled: Rows, groups: Sequence[FeatureGroup], leading: list[int]
) -> list[Interaction]:
    """Shuffle two features apart and together. Were their effects to add up, so would the moves.

    A quarter of the mean squared remainder is the variance of all effects that involve both (Liu and Owen's identity).
    """
    rows, pairs = shuffled.first(_PAIR_ROWS), list(combinations(leading, 2))
    # Each feature comes from another row, so that correlated features are not taken for a pair.
    changes = {index: swapped(rows, groups[index]["columns"], by) for by, index in enumerate(leading, 1)}
    alone = dict(zip(leading, ask_what_if(predict, rows, list(changes.values())), strict=True))
    together = ask_what_if(predict, rows, [changes[one] | changes[other] for one, other in pairs])
    units = units_of(tree, shuffled.outputs)

    def variance_of(outputs: Floats) -> float:
        answered = outputs[is_finite(outputs)]
        return float(((spread_of(answered) / units) ** 2).sum()) if len(answered) else 0.0

    found: list[Interaction] = []
    for (one, other), both in zip(pairs, together, strict=True):
        remainder = np.nan_to_num(rows.outputs - alone[one] - alone[other] + both) / units
        # Parting correlated features can spread the output far beyond its spread on real rows.
        variance = max(variance_of(shuffled.outputs), variance_of(both)) or np.inf
        strength = min(float((remainder**2).sum(axis=1).mean() / (4 * variance)), 1.0)
        if strength >= _LEAST_STRENGTH:
            found.append({"features": [groups[one]["name"], groups[other]["name"]], "strength": strength})
    return sorted(found, key=lambda entry: -entry["strength"])[:_MOST_PAIRS]
