"""Asks the black box whether the leading reasons of explanations are true of it."""

import numpy as np

from treestill._arrays import Floats, Indices, take
from treestill._audit.reasons import Reason, Reasoner
from treestill._blackbox.signature import BlackBox
from treestill._fidelity.metrics import Yardstick
from treestill._fidelity.rows import Rows, Stream
from treestill._fidelity.shapes import ReasonCheck, Trial

_ROWS = 300
_DRAWS = 16
# Float32 arithmetic differs by about this much, relative to the output, between batches of the same rows.
_NOISE = 1e-6


def check_reasons(
    yardstick: Yardstick, black_box: BlackBox, rows: Rows, reference: Rows, seed: int
) -> ReasonCheck | str:
    """Return how the black box answers when the leading reason is taken away, or why that cannot be tried."""
    tree, rows = yardstick.tree, rows.first(_ROWS)
    rng = Stream.REASONS.of(seed)
    reasoner = Reasoner(tree, yardstick.spread)
    ranked = [
        reasoner.rank(explanation, tree._label(output))
        for explanation, output in zip(tree.explain(rows.columns), rows.outputs.tolist(), strict=True)
    ]
    leading = [reasons[0] for reasons in ranked if reasons]
    if not leading:
        return "The tree gives no reasons: no feature moves its answer."
    rows = rows.take(np.array([bool(reasons) for reasons in ranked]))
    names = tree.feature_names
    named = np.array([names.index(reason.feature) for reason in leading])
    other = (named + rng.integers(1, max(len(names), 2), len(named))) % len(names)
    donors = rng.integers(len(reference), size=len(rows) * _DRAWS)
    trials = [
        _trial(
            yardstick, rows.outputs, _ask_with_replaced(black_box, rows, reference, donors, names, features), leading
        )
        for features in (named, other)
    ]
    return {"n": len(rows), "draws": _DRAWS, "leading": trials[0], "random": trials[1]}


def _ask_with_replaced(
    black_box: BlackBox, rows: Rows, reference: Rows, donors: Indices, names: list[str], features: Indices
) -> Floats:
    """Return the (rows, draws, outputs) answers once each row's feature has its donors' values."""
    columns = take(rows.columns, np.repeat(np.arange(len(rows)), _DRAWS))
    replaced = np.repeat(features, _DRAWS)
    for feature in np.unique(features):
        name, chosen = names[feature], replaced == feature
        columns[name][chosen] = reference.columns[name][donors[chosen]]
    return black_box.predict(columns).reshape(len(rows), _DRAWS, -1)


def _trial(yardstick: Yardstick, before: Floats, after: Floats, leading: list[Reason]) -> Trial:
    every, output = np.arange(len(before)), np.array([reason.output for reason in leading])
    own = before[every, output]
    falls = own[:, None] - after[every, :, output]
    answered = np.isfinite(falls)
    moves = np.where(answered, falls, 0.0).sum(axis=1) / np.maximum(answered.sum(axis=1), 1)
    moves *= np.sign([reason.effect for reason in leading])
    spread = np.array(yardstick.spread)[output]
    noise = _NOISE * np.minimum(np.abs(own), spread)
    units = spread if yardstick.tree.task == "multi_output" else 1.0
    return {
        "confirmed": float((moves > noise).mean()),
        "contradicted": float((moves < -noise).mean()),
        "mean_move": float((moves / units).mean()),
    }
