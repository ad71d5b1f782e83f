"""Asks the black box whether the leading reasons of explanations are true of it."""

import numpy as np

from treestill._base.arrays import Floats, Indices, take
from treestill._blackbox.signature import BlackBox
from treestill._explain.reasons import Reason, Reasoner
from treestill._report.leaves import LEAST_ROWS_TO_JUDGE
from treestill._report.metrics import Yardstick
from treestill._report.rows import Rows, Stream, members
from treestill._report.section_shapes import FeatureTrial, ReasonCheck, Trial
from treestill._report.verdict import MOST_CONTRADICTED
from treestill._tables.schema import LARGEST_MAGNITUDE
from treestill._tree.encoding import factorize

_ROWS = 300
_DRAWS = 16
_REFERENCE_ROWS = 10_000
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
        reasoner.rank(explanation, tree.label(output))
        for explanation, output in zip(tree.explain(rows.columns), rows.outputs.tolist(), strict=True)
    ]
    leading = [reasons[0] for reasons in ranked if reasons]
    if not leading:
        return "The tree gives no reasons: no feature moves its answer."
    rows = rows.take(np.array([bool(reasons) for reasons in ranked]))
    names = tree.feature_names
    named = np.array([names.index(reason.feature) for reason in leading])
    other = (named + rng.integers(1, max(len(names), 2), len(named))) % len(names)
    moves, by_chance = (
        _moves(yardstick, rows.outputs, _ask_with_replaced(black_box, rows, reference, names, features, rng), leading)
        for features in (named, other)
    )
    by_feature = [_feature_trial(names[feature], moves[chosen]) for feature, chosen in members(named).items()]
    return {
        "n": len(rows),
        "draws": _DRAWS,
        "leading": _trial(moves),
        "random": _trial(by_chance),
        "by_feature": sorted(by_feature, key=lambda trial: -trial["n"]),
    }


def _ask_with_replaced(
    black_box: BlackBox, rows: Rows, reference: Rows, names: list[str], features: Indices, rng: np.random.Generator
) -> Floats:
    """Return the (rows, draws, outputs) answers once each row's feature has reference values.

    One is drawn from each equal part of the sorted values, as a few plain draws would often miss a long tail.
    """
    columns = take(rows.columns, np.repeat(np.arange(len(rows)), _DRAWS))
    for feature, chosen in members(np.repeat(features, _DRAWS)).items():
        values = reference.columns[names[feature]][:_REFERENCE_ROWS]
        ordered = values[np.argsort(values if values.dtype.kind == "f" else factorize(values)[0], kind="stable")]
        places = (chosen % _DRAWS * len(ordered) + rng.integers(len(ordered), size=len(chosen))) // _DRAWS
        columns[names[feature]][chosen] = ordered[places]
    return black_box.predict(columns).reshape(len(rows), _DRAWS, -1)


def _moves(yardstick: Yardstick, before: Floats, after: Floats, leading: list[Reason]) -> Floats:
    """Return how far each row's mean answer moved the way its leading reason implies."""
    every, output = np.arange(len(before)), np.array([reason.output for reason in leading])
    own = before[every, output]
    falls = own[:, None] - after[every, :, output]
    answered = np.abs(falls) <= LARGEST_MAGNITUDE
    moves = np.where(answered, falls, 0.0).sum(axis=1) / np.maximum(answered.sum(axis=1), 1)
    spread = np.array(yardstick.spread)[output]
    moves[np.abs(moves) <= _NOISE * np.minimum(np.abs(own), spread)] = 0.0
    units = spread if yardstick.tree.task == "multi_output" else 1.0
    return moves * np.sign([reason.effect for reason in leading]) / units


def _trial(moves: Floats) -> Trial:
    return {
        "confirmed": float((moves > 0).mean()),
        "contradicted": float((moves < 0).mean()),
        "mean_move": float(moves.mean()),
    }


def _feature_trial(feature: str, moves: Floats) -> FeatureTrial:
    trial = _trial(moves)
    doubtful = len(moves) >= LEAST_ROWS_TO_JUDGE and (
        trial["contradicted"] > MOST_CONTRADICTED or trial["confirmed"] <= trial["contradicted"]
    )
    return {"feature": feature, "n": len(moves), **trial, "doubtful": doubtful}
