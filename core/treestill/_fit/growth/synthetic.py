"""Synthetic rows: each is a real row with some of its cells moved towards those of a near neighbour.

Every cell is one that its column really holds, so types, levels and missingness carry over.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numba import njit
from numpy.typing import NDArray

from treestill._base.arrays import Columns, Floats, Indices, Mask
from treestill._fit.growth.gram import REORDER
from treestill._fit.growth.sample import Sample
from treestill._tables.schema import LARGEST_MAGNITUDE

_Places = NDArray[np.float32]

_NEIGHBOURS = 30
_SHARE_OF_CELLS_MOVED = 0.45
_SHARE_OF_ROWS_MOVED_PART_WAY = 0.5
_MOST_CELLS = 30_000_000
_MOST_PARENTS = 30_000
# Neighbours are sought within blocks of similar rows, so the cost grows with the rows and not with their square.
_BLOCK_ROWS = 3000
_ROWS_PER_QUERY = 10_000


def add_synthetic_rows(
    sample: Sample,
    columns: Columns,
    black_box: Callable[[Columns], Floats],
    count: int,
    seed: int,
    progress: Callable[[float], None],
) -> tuple[Sample, Indices]:
    """Return the sample with up to `count` more rows, and the two real parents of each of those.

    `columns` are the sample's rows as the black box takes them. Rows that it cannot answer are left out.
    """
    random = np.random.default_rng([seed, *b"synthetic"])
    count = min(count, _MOST_CELLS // len(columns))
    pool = random.permutation(len(sample.x))[: min(_MOST_PARENTS, count + _NEIGHBOURS)]
    sources, parents = _mix(sample.x[pool], np.array(sample.n_levels) > 0, _followed(sample), count, random)
    position = {name: index for index, name in enumerate(columns)}
    for group in sample.schema.groups:  # A group's cells come from one row, so that they stay valid together.
        members = [position[name] for name in group["columns"]]
        sources[:, members] = sources[:, members[:1]]
    sources, answers = pool[sources], []
    for start in range(0, count, _ROWS_PER_QUERY):
        progress(start / count)
        batch = sources[start : start + _ROWS_PER_QUERY].T
        answers.append(
            black_box({name: cells[rows] for (name, cells), rows in zip(columns.items(), batch, strict=True)})
        )
    answered = (np.abs(outputs := np.vstack(answers)) <= LARGEST_MAGNITUDE).all(axis=1)
    x = np.vstack([sample.x, np.take_along_axis(sample.x, sources[answered], axis=0)])
    outputs = np.vstack([sample.outputs, outputs[answered]])
    return replace(sample, x=x, outputs=outputs, target=outputs), pool[parents[answered]]


def _followed(sample: Sample) -> Mask:
    return np.array([not feature.get("opaque") for feature in sample.schema.features])


def _mix(x: Floats, is_level: Mask, followed: Mask, count: int, random: np.random.Generator) -> tuple[Indices, Indices]:
    """Return the row that gives each new cell, and each new row's two parents."""
    neighbours = _neighbours(_places(x[:, followed], is_level[followed]), is_level[followed])
    base = np.arange(count) % len(x)
    other = neighbours[base, random.integers(_NEIGHBOURS, size=count)]
    sources = np.where(random.random((count, x.shape[1])) < _SHARE_OF_CELLS_MOVED, other[:, None], base[:, None])
    part_way = np.flatnonzero(random.random(count) < _SHARE_OF_ROWS_MOVED_PART_WAY)
    share = random.random(len(part_way))
    for column in np.flatnonzero(~is_level & followed):
        values = x[:, column]
        start, end = values[base[part_way]], values[sources[part_way, column]]
        moves = np.abs(end - start) > 0
        if moves.any():
            sources[part_way[moves], column] = _row_nearest_to(values, (start + share * (end - start))[moves])
    return sources, np.column_stack([base, other])


def _row_nearest_to(values: Floats, wanted: Floats) -> Indices:
    order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    ordered = values[order]
    return order[np.searchsorted(ordered[:-1] / 2 + ordered[1:] / 2, wanted)]


def _places(x: Floats, is_level: Mask) -> _Places:
    """Return (features, rows): level codes, and numbers as standardised ranks, which units and outliers leave alone."""
    places = np.empty(x.T.shape, np.float32)
    for column, values in enumerate(x.T):
        places[column] = np.nan_to_num(values, nan=-1.0) if is_level[column] else standardised_ranks(values)
    return places


def standardised_ranks(values: Floats) -> Floats:
    """Ties share their mean rank, and missing values come last."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts + len(values)) / 2)[index]
    return ranks / (ranks.std() or 1.0)


def _neighbours(places: _Places, is_level: Mask) -> Indices:
    found = np.empty((places.shape[1], _NEIGHBOURS), dtype=np.int64)
    blocks = [np.arange(len(found))]
    while blocks:
        rows = blocks.pop()
        block = np.ascontiguousarray(places[:, rows])
        if len(rows) <= _BLOCK_ROWS:
            found[rows] = rows[_nearest(block, is_level, _NEIGHBOURS)]
        else:
            spreads = np.where(is_level, np.minimum(block.var(axis=1), 0.25), block.var(axis=1))
            order = np.argsort(block[spreads.argmax()], kind="stable") if len(block) else slice(None)
            blocks += np.array_split(rows[order], 2)
    return found


@njit(cache=True, nogil=True, fastmath=REORDER)
def _nearest(places: _Places, is_level: Mask, count: int) -> Indices:
    """Return each row's nearest different rows, or itself where there are too few. Another level counts as 1."""
    rows = places.shape[1]
    found, distances, best = np.empty((rows, count), dtype=np.int64), np.empty(rows, dtype=np.float32), np.empty(count)
    for row in range(rows):
        distances.fill(0.0)
        for column in range(len(places)):
            own, cap = places[column, row], np.float32(1.0 if is_level[column] else 1e30)
            for other in range(rows):
                gap = places[column, other] - own
                distances[other] += min(gap * gap, cap)
        best.fill(np.inf)
        found[row].fill(row)
        for other in range(rows):
            if distances[other] < best[count - 1] and distances[other] > 0:
                place = count - 1
                while place and best[place - 1] > distances[other]:
                    best[place], found[row, place] = best[place - 1], found[row, place - 1]
                    place -= 1
                best[place], found[row, place] = distances[other], other
    return found
