"""Asks the black box whether a split is an interaction.

Two rows, one from each side, exchange their values of the split's feature. Where effects only add up, the sum of their
scores stays as it was. The tree says by how much it changes, and the black box either agrees or does not.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from treestill._base.arrays import Columns, Floats
from treestill._fit.growth.sample import Sample
from treestill._fit.scorecard.card import Card
from treestill._tables.schema import LARGEST_MAGNITUDE

_PAIRS = 200


class Confirmer:
    def __init__(self, sample: Sample, columns: Columns, black_box: Callable[[Columns], Floats], seed: int) -> None:
        """`columns` are the sample's real rows, as the black box takes them."""
        self._real, self._columns = replace(sample, x=sample.x[: sample.n_real]), columns
        self._black_box, self._seed = black_box, seed

    def strength(self, card: Card, path: str) -> float:
        """Return the share, from 0 to 1, of the interaction that this split claims which the black box has too."""
        real, random = self._real, np.random.default_rng([self._seed, *b"pairs"])
        routes, names = card.route(real.x), list(self._columns)
        if not all(len(routes[path + side]) for side in "lr"):
            return 0.0
        rows = np.concatenate([random.choice(routes[path + side], _PAIRS) for side in "lr"])
        name = names[card.cuts[path].column]
        together = next((group["columns"] for group in real.schema.groups if name in group["columns"]), [name])
        sources = np.where(np.isin(names, together), np.roll(rows, _PAIRS)[:, None], rows[:, None])
        answers = self._black_box({name: self._columns[name][own] for name, own in zip(names, sources.T, strict=True)})
        is_answered = np.abs(answers).max(axis=1) <= LARGEST_MAGNITUDE
        outputs = np.vstack([real.outputs[rows], np.where(is_answered[:, None], answers, real.outputs[rows])])
        x = np.vstack([real.x[rows], np.take_along_axis(real.x, sources, axis=0)])
        corners = replace(real, x=x, outputs=outputs, target=outputs, weight=None)
        if real.link != "identity":
            corners = corners.on_logs() if real.link == "log" else corners.on_log_odds()
        # A score that is far out says little about the output, and may have been clipped.
        weight = np.sqrt(corners.weights.reshape(4, -1).min(axis=0)) * is_answered.reshape(2, -1).all(axis=0)
        units, scores = real.output_units() if real.link == "identity" else 1.0, card.scores(x)
        scores -= scores.mean(axis=1, keepdims=True) * (real.link == "softmax")
        claimed, found = (_change(own / units) for own in (scores, corners.target))
        whole, rounding = weight @ (claimed**2).sum(axis=1), 1e-16 * weight.sum() * np.square(scores / units).mean()
        return float(np.clip(weight @ (claimed * found).sum(axis=1) / whole, 0, 1)) if whole > rounding else 0.0


def _change(scores: Floats) -> Floats:
    before, after = scores.reshape(2, 2, _PAIRS, -1).sum(axis=1)
    return after - before
