"""Fits a proxy to hybrid rows: those that Shapley values ask about, with cells from a row and from the background."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from treestill._attribute.proxy.bins import ColumnBins, bin_columns
from treestill._attribute.proxy.boosting import Booster
from treestill._attribute.proxy.model import Proxy
from treestill._base.arrays import Columns, Floats, Indices, Mask, take
from treestill._tables.groups import group_of_each
from treestill._tables.schema import FeatureGroup

# Gives (rows, scores), with NaN where the black box has no answer.
Score = Callable[[Columns], Floats]

_MOST_ROWS, _MOST_CELLS = 300_000, 30_000_000
_ROWS_PER_QUERY = 10_000
_PROBES = (32, 1000)


def default_proxy_rows(features: int) -> int:
    """Interactions grow with the square of the features, until time matters more."""
    return min(2000 * features**2, 72_000 + 4000 * features, _MOST_ROWS)


def fit_proxy(
    bins: list[ColumnBins],
    groups: list[FeatureGroup],
    columns: Columns,
    scores: Floats,
    parents: tuple[Indices, Indices],
    background: Indices,
    score: Score,
    count: int,
    seed: int,
    progress: Callable[[float], None],
) -> Proxy:
    """Each of `count` hybrids mixes a row from each of `parents`. Those and `background` are rows of `columns`."""
    random = np.random.default_rng([seed, *b"hybrids"])
    group_of, binned = group_of_each(groups, list(columns)), bin_columns(bins, columns)
    count = min(count, _MOST_CELLS // len(columns))
    # The real rows are hybrids too, and are there even if the black box answers no mixture.
    real = parents[0][: 1 + count // 10]
    cells, labels = [binned[:, real]], [scores[real]]
    for start in range(0, count, _ROWS_PER_QUERY):
        progress(0.3 * start / count)
        size = min(_ROWS_PER_QUERY, count - start)
        first, second = (random.choice(rows, size) for rows in parents)
        sources = np.where(random.random((len(groups), size)) < random.random(size), first, second)[group_of]
        answers = score({name: values[rows] for (name, values), rows in zip(columns.items(), sources, strict=True)})
        answered = np.isfinite(answers).all(axis=1)
        cells.append(np.take_along_axis(binned, sources[:, answered], axis=1))
        labels.append(answers[answered])
    usable = _responds(groups, columns, parents[0], score, random)[group_of]
    booster = Booster(bins, np.ascontiguousarray(np.hstack(cells)), np.vstack(labels), usable, seed)
    booster.fit(lambda share: progress(0.3 + 0.7 * share))
    return booster.freeze(groups, np.ascontiguousarray(binned[:, background]))


def _responds(
    groups: list[FeatureGroup], columns: Columns, rows: Indices, score: Score, random: np.random.Generator
) -> Mask:
    """Mark the features that move the black box, so that the proxy credits no other with its noise."""
    responds = np.zeros(len(groups), dtype=bool)
    for size in _PROBES:
        if responds.all():
            break
        probes = take(columns, random.choice(rows, size))
        before = score(probes)
        for index in np.flatnonzero(~responds):
            names = groups[index]["columns"]
            donors = _varied(columns[names[0]], size, random)
            after = score(probes | {name: columns[name][donors] for name in names})
            responds[index] = not np.array_equal(before, after, equal_nan=True)
    return responds


def _varied(cells: np.ndarray, size: int, random: np.random.Generator) -> Indices:
    """Return rows in which a rare value is as likely as a common one."""
    firsts = np.flatnonzero(~pd.Series(cells).duplicated().to_numpy())
    return np.concatenate([random.choice(firsts, size // 2), random.integers(len(cells), size=size - size // 2)])
