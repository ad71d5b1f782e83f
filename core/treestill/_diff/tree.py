"""What changed in the tree: its partition, its splits, its importances and the signs of its effects."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from treestill._base.arrays import Floats
from treestill._diff.shapes import SignChange, SplitChange, TreeChange
from treestill._diff.shifts import Answers, Versions, share_changes
from treestill._report.importance import ROWS_FOR_EFFECTS, effects_of, importances
from treestill._report.leaves import LEAST_ROWS_TO_JUDGE
from treestill._report.rows import Rows, Scored, members
from treestill._report.stability import AppliedSplit, adjusted_rand_index, applied_splits
from treestill._report.version import RunningVersion
from treestill._tree.encoding import UNSEEN, encode
from treestill._tree.frozen import FrozenTree
from treestill._tree.measures import rand_index

_MOST_SPLITS = 255
_LEAST_SHARED_ROWS = 0.5
# An effect has a sign only if it is at least this share of all effects, and this much of it, net, goes one way.
_LEAST_SHARE, _LEAST_ONE_WAY = 0.02, 0.5
_ROWS_FOR_SIGNS = 2_000

Direction = Literal["raises", "lowers"]


def tree_change(versions: Versions, scored: tuple[Scored, Scored], order: list[int] | None) -> TreeChange:
    """`order` is from `output_order`, and None if the outputs cannot be compared."""
    trees = before, after = versions[0].tree, versions[1].tree
    samples = [side.rows.first(ROWS_FOR_EFFECTS) for side in scored]
    splits = _split_changes(
        *(applied_splits(tree, rows.columns, _MOST_SPLITS) for tree, rows in zip(trees, samples, strict=True))
    )
    weights = share_changes(*map(_importance_shares, versions, samples))
    signs = [] if order is None else _sign_changes(trees, samples, order)
    return {
        "changed": before.sha256 != after.sha256,
        "rand_index": rand_index(scored[0].leaves, scored[1].leaves),
        "adjusted_rand_index": adjusted_rand_index(scored[0].leaves, scored[1].leaves),
        "leaves_before": before.n_leaves,
        "leaves_after": after.n_leaves,
        "outputs": None if order is None else Answers.align(trees, order, scored[0].outputs, scored[1].outputs).shift(),
        "splits": splits,
        "splits_changed": sum(split["change"] != "kept" for split in splits),
        "importances": weights,
        "importance_shift": sum(abs(weight["change"]) for weight in weights) / 2,
        "signs": signs,
        "signs_changed": len(signs),
    }


def _split_changes(before: list[AppliedSplit], after: list[AppliedSplit]) -> list[SplitChange]:
    """Pair splits on the same feature: first those that part the rows alike, then those that meet the same rows."""
    candidates = sorted(
        (not old.resembles(new), -_shared_rows(old, new), old.distance(new), i, j)
        for i, old in enumerate(before)
        for j, new in enumerate(after)
        if old.feature == new.feature
    )
    partner: dict[int, int] = {}
    for unlike, apart, _, i, j in candidates:
        if j not in partner and i not in partner.values() and (not unlike or -apart >= _LEAST_SHARED_ROWS):
            partner[j] = i
    changes = [_split_change(before[partner[j]] if j in partner else None, new) for j, new in enumerate(after)]
    removed = (old for i, old in enumerate(before) if i not in partner.values())
    changes += [
        {"feature": old.feature, "change": "removed", "before": old.condition, "after": None} for old in removed
    ]
    return changes


def _split_change(old: AppliedSplit | None, new: AppliedSplit) -> SplitChange:
    """A new threshold is a move even where none of these rows lies between the two: other rows will."""
    if old is None:
        return {"feature": new.feature, "change": "added", "before": None, "after": new.condition}
    moved = max((one.distance(other) for one, other in ((old, new), (new, old)) if one.reached.any()), default=0.0)
    words = [old.condition, new.condition]
    if moved and old.cuts_as(new) and old.split["missing"] != new.split["missing"]:
        words[new.split["missing"] == "left"] += ", or missing"
    return {
        "feature": new.feature,
        "change": "kept" if old.cuts_as(new) and not moved else "moved",
        "before": words[0],
        "after": words[1],
        "rows_moved": moved,
    }


def _shared_rows(one: AppliedSplit, other: AppliedSplit) -> float:
    return int((one.reached & other.reached).sum()) / max(int((one.reached | other.reached).sum()), 1)


def _importance_shares(version: RunningVersion, rows: Rows) -> dict[str, float]:
    return {entry["feature"]: entry["share"] for entry in importances(version.tree, rows, version.report["spread"])}


def _sign_changes(trees: tuple[FrozenTree, FrozenTree], samples: list[Rows], order: list[int]) -> list[SignChange]:
    before, after = (dict(_directions(tree, rows)) for tree, rows in zip(trees, samples, strict=True))
    names = trees[1].classes or trees[1].document["outputs"]
    return [
        {"feature": feature, "level": level, "output": names[output], "before": was, "after": now}
        for (feature, level, output), now in after.items()
        # A binary model's first class only mirrors its second.
        if (was := before.get((feature, level, order[output]), now)) != now and (trees[1].task != "binary" or output)
    ]


def _directions(tree: FrozenTree, rows: Rows) -> Iterator[tuple[tuple[str, str | None, int], Direction]]:
    """Yield which way each number, and each level, clearly pushes each output."""
    matrix = encode(tree.features, rows.first(_ROWS_FOR_SIGNS).columns)
    moves = dict(_moves(tree, matrix))
    least = _LEAST_SHARE * sum(np.abs(move).mean(axis=0) for move in moves.values())
    for column, move in moves.items():
        feature, values = tree.features[column], matrix[:, column]
        name = feature["name"]
        pushes: dict[str | None, Floats] = {}
        if "levels" in feature:
            for code, chosen in members(np.nan_to_num(values, nan=UNSEEN).astype(np.intp)).items():
                if code != UNSEEN and len(chosen) >= LEAST_ROWS_TO_JUDGE:
                    mean = move[chosen].mean(axis=0)
                    pushes[feature["levels"][code]] = mean * (np.abs(mean) > least)
        elif len(values) >= LEAST_ROWS_TO_JUDGE:
            trend = (np.nan_to_num(np.sign(values - np.roll(values, 1)))[:, None] * move).mean(axis=0)
            pushes[None] = trend * (np.abs(trend) > np.maximum(least, _LEAST_ONE_WAY * np.abs(move).mean(axis=0)))
        for level, push in pushes.items():
            for output in np.flatnonzero(push).tolist():
                yield (name, level, output), "raises" if push[output] > 0 else "lowers"


def _moves(tree: FrozenTree, matrix: Floats) -> Iterator[tuple[int, Floats]]:
    """Yield, per column that the tree uses, how much higher each row scores than with another row's value there."""
    scores = tree.score(matrix)[1]
    for name in effects_of(tree, matrix):
        column, swapped = tree.evaluator.column[name], matrix.copy()
        swapped[:, column] = np.roll(matrix[:, column], 1)
        yield column, _per_output(tree, scores - tree.score(swapped)[1])


def _per_output(tree: FrozenTree, effect: Floats) -> Floats:
    if tree.document["link"] == "logistic":
        return np.hstack([-effect, effect])
    return effect if tree.classes is None else effect - effect.mean(axis=1, keepdims=True)
