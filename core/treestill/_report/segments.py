"""Where the black box is most wrong: a small tree on its errors proposes segments, and other rows confirm them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from treestill._base.arrays import Columns, Indices, Mask, take
from treestill._base.config import Config
from treestill._fit.fitting import fit_tree
from treestill._report.outcomes import Outcomes
from treestill._report.stability import SIDES, applied_splits
from treestill._report.truth_shapes import WeakSegment
from treestill._tables.schema import Schema
from treestill._tree.document import Feature

LEAST_ROWS_TO_SEARCH = 200
# The share of right models that may get a segment by chance, over all that are tried.
_FALSE_ALARMS = 0.01
_LEAST_ROWS, _LEAST_SHARE, MOST_ROWS = 30, 0.02, 20_000
_LEAVES, _DEPTH, _TRIED_OF_A_TREE, _LEAST_SCORE = 8, 3, 4, 2.0
_MOST_SEGMENTS, _MOST_OVERLAP = 5, 0.5
_TAIL_APART = 0.005

Known = tuple[Columns, Outcomes]


@dataclass(frozen=True)
class _Candidate:
    conditions: list[str]
    inside: Mask
    sign: int
    witnesses: Indices  # its rows that had no part in choosing it
    rest: Indices  # the other rows that had none


def weak_segments(features: list[Feature], measured: Known, others: Known | None) -> list[WeakSegment]:
    """Each half of the `measured` rows tests what the other proposes. All of them test what `others` propose."""
    columns, outcomes = measured
    in_first = outcomes.originals % 2 == 0
    rounds = [(measured, np.flatnonzero(half), ~half) for half in (in_first, ~in_first)]
    if others:
        rounds.append((others, np.arange(len(others[1].errors)), np.ones_like(in_first)))
    candidates = [
        _Candidate(conditions, inside, sign, witnesses, np.flatnonzero(~inside & may_test))
        for known, rows, may_test in rounds
        for conditions, inside, sign in _proposals(features, known, rows[:MOST_ROWS], columns)
        if len(witnesses := np.flatnonzero(inside & may_test)) >= _LEAST_ROWS
    ]
    kept: list[_Candidate] = []
    for one in sorted(candidates, key=lambda one: -abs(outcomes.standard_score(one.witnesses))):
        is_confirmed = outcomes.error_sign(one.witnesses, _FALSE_ALARMS / len(candidates)) == one.sign
        if is_confirmed and _adds_to(kept, one, outcomes) and _stands_out(one, outcomes):
            kept.append(one)
    segments: list[WeakSegment] = [
        {"conditions": one.conditions, "share": float(one.inside.mean()), **outcomes.balance(one.witnesses)}
        for one in kept[:_MOST_SEGMENTS]
    ]
    by_ratio = all(segment["actual_over_expected"] is not None for segment in segments)

    def error(segment: WeakSegment) -> float:
        gap = abs(segment["actual"] - segment["expected"])
        return gap / max(segment["actual"], segment["expected"]) if by_ratio else gap

    return sorted(segments, key=error, reverse=True)


def _proposals(
    features: list[Feature], known: Known, rows: Indices, tested: Columns
) -> Iterator[tuple[list[str], Mask, int]]:
    """Yield the nodes that look worst on `rows`: their conditions, the `tested` rows in them, and the error's sign."""
    if len(rows) < 2 * _LEAST_ROWS:
        return
    columns, outcomes = take(known[0], rows), known[1]
    noise = np.sqrt(outcomes.noise[rows])
    errors = outcomes.errors[rows] / np.where(noise > 0, noise, np.inf)
    least = max(_LEAST_ROWS, round(_LEAST_SHARE * len(rows)))
    config = Config(algorithm="cart", max_leaves=_LEAVES, max_depth=_DEPTH, min_samples_leaf=least)
    tree = fit_tree(columns, errors[:, None], Schema(features, "regression", None, ["error"]), config).tree
    nodes = [
        (outcomes.standard_score(rows[own.rows_on(side)]), own.rows_on(side), other, side)
        for own, other in zip(*(applied_splits(tree, cells, _LEAVES) for cells in (columns, tested)), strict=True)
        for side in SIDES
    ]
    # A node's parts and parents share its fault, and would crowd out the other faults.
    taken: list[tuple[bool, Mask]] = []
    for score, inside, split, side in sorted(nodes, key=lambda node: -abs(node[0])):
        is_new = not any(is_high == (score > 0) and (inside & own).any() for is_high, own in taken)
        if is_new and abs(score) >= _LEAST_SCORE and len(taken) < _TRIED_OF_A_TREE:
            taken.append((score > 0, inside))
            yield split.words_on(side, tree), split.rows_on(side), int(np.sign(score))


def _adds_to(kept: list[_Candidate], one: _Candidate, outcomes: Outcomes) -> bool:
    """A segment that is mostly another, or is wrong only where it meets another, says nothing new."""
    alike = [other.inside for other in kept if other.sign == one.sign]
    if not alike:
        return True
    own = one.witnesses[~np.any(alike, axis=0)[one.witnesses]]
    return len(own) > _MOST_OVERLAP * len(one.witnesses) and one.sign * outcomes.standard_score(own) >= _LEAST_SCORE


def _stands_out(one: _Candidate, outcomes: Outcomes) -> bool:
    """Where the black box is off by as much on the other rows, the fault is not the segment's."""
    if not len(one.rest):
        return False
    sides = [outcomes.balance(rows, _TAIL_APART) for rows in (one.witnesses, one.rest)]
    own, rest = np.array([[side["actual"], *side["intervals"]["actual"]] for side in sides])
    if all(side["actual_over_expected"] is not None for side in sides):
        own, rest = own / sides[0]["expected"], rest / sides[1]["expected"]
    else:
        own, rest = own - sides[0]["expected"], rest - sides[1]["expected"]
    (high, reach_down, _), (low, _, reach_up) = (own, rest)[:: one.sign]
    return bool(high - low > np.hypot(high - reach_down, reach_up - low))
