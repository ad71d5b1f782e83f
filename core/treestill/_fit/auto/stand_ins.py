"""Finds features that only move in step with one that the black box really uses.

A split on such a stand-in fits as well as the true one, but an explanation would credit it with an effect it lacks.
"""

from collections.abc import Callable

import numpy as np

from treestill._base.arrays import Columns, Floats, spread_of, take
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.synthetic import standardised_ranks
from treestill._tables.schema import LARGEST_MAGNITUDE

_PROBES = 500
_MOST_SUSPECTS = 60
_IN_STEP = 0.9  # rank correlation
_DOMINANCE = 4.0  # ratio of mean squared effects


def stand_ins(sample: Sample, columns: Columns, black_box: Callable[[Columns], Floats], seed: int) -> set[int]:
    """Return the numeric split columns that are in step with another, to which the black box answers far more."""
    numbers = np.array([column for column in sample.split_columns if not sample.n_levels[column]], dtype=np.int64)
    rows = np.random.default_rng([seed, *b"stand-ins"]).permutation(sample.n_real)[:_PROBES]
    ranks = np.array([standardised_ranks(sample.x[rows, column]) for column in numbers]).reshape(-1, len(rows))
    closeness = np.abs(ranks @ ranks.T) / len(rows)
    np.fill_diagonal(closeness, 0.0)
    strongest = closeness.max(axis=1, initial=0.0)
    suspects = np.argsort(-strongest, kind="stable")[: min(np.count_nonzero(strongest >= _IN_STEP), _MOST_SUSPECTS)]

    probes, names, effects = take(columns, rows), list(columns), []
    spread = spread_of(sample.outputs[rows]) if sample.schema.task == "multi_output" else 1.0
    for name in (names[column] for column in numbers[suspects]):
        moves = black_box(probes | {name: np.roll(probes[name], 1)}) - sample.outputs[rows]
        moves = np.where(np.abs(moves) <= LARGEST_MAGNITUDE, moves, 0.0) / np.where(spread > 0, spread, 1.0)
        effects.append(np.square(moves).sum())
    is_outweighed = np.array(effects)[None, :] > _DOMINANCE * np.array(effects)[:, None]
    is_stand_in = (is_outweighed & (closeness[np.ix_(suspects, suspects)] >= _IN_STEP)).any(axis=1)
    return set(numbers[suspects[is_stand_in]].tolist())
