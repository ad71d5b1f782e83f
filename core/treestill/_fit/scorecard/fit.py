"""A scorecard, from start to end: search on part of the rows, choose a size, and finish that card on all of them."""

from dataclasses import replace

import numpy as np

from treestill._base.config import DEFAULT_SIZE, Config
from treestill._fit.growth.grower import Progress
from treestill._fit.growth.node import Node
from treestill._fit.growth.sample import Sample
from treestill._fit.scorecard.card import Card
from treestill._fit.scorecard.choosing import LARGEST_SIZE, READABLE_TERMS
from treestill._fit.scorecard.classes import with_fewer_classes
from treestill._fit.scorecard.confirming import Confirmer
from treestill._fit.scorecard.inherited import card_of
from treestill._fit.scorecard.search import Limits, Manner, Search
from treestill._fit.scorecard.writing import with_short_knots, written_out
from treestill._fit.tuning.losses import Loss
from treestill._fit.tuning.sizing import (
    CLOSE_IF_FREE,
    CLOSE_IF_SET,
    READABLE_LEAVES,
    CurvePoint,
    Recipe,
    Validation,
    reason_to_stop,
)
from treestill._tree.frozen import FrozenTree

_MOST_FINISHING_ROWS, _MOST_FINISHING_SCORES = 100_000, 200_000
_TERM_GAIN_IF_FREE, _TERM_GAIN_IF_SET = 3e-5, 1e-6
_ROUGH = Manner(knots=16, tolerance=1.5e-3, least_gain=0.0, cuts_tried=6)
_HASTY = Manner(knots=8, tolerance=1e-2, least_gain=0.0, cuts_tried=2)
_FINE = Manner(knots=32, tolerance=5e-4, least_gain=0.0)
_MOST_COLUMNS_WITH_ALL_KNOTS, _FEWEST_KNOTS = 60, 4
_RELUCTANCES = 0.03, 0.015, 0.005
_DEAREST_SHAPE, _NEGLIGIBLE = 1.25, 0.002
_NEXT_SIZE, _NEXT_SIZE_ONCE_CLEARLY_WORSE = 0.85, 0.55
_WORTH_OF_SHORTER_FORMULAS = 0.02
_CHOICES_TO_HALF_WAY = 120
# Shares of the error. A gain that other rows would not repeat shrinks with the square root of the rows.
_LEAST_SPLIT_GAIN, _SPLIT_GAIN_BY_CHANCE, _SPLIT_GAIN_THAT_ALWAYS_PAYS = 0.05, 4.5, 0.4
_WORTH_OF_A_ROUND_THRESHOLD = 0.01
_LEAST_STRENGTH = 0.2
_WILD = 2.0  # Times the loss on the search's rows.


class Scorecard:
    def __init__(
        self,
        sample: Sample,
        validation: Validation,
        config: Config,
        recipe: Recipe,
        progress: Progress,
        base: FrozenTree | None,
        confirmer: Confirmer | None = None,
    ) -> None:
        """`config` must be resolved. With a `base`, its splits and terms stay unless a change clearly pays."""
        self._sample, self._validation, self._recipe, self._progress = sample, validation, recipe, progress
        self._config, self._loss, self._choices = config, Loss(sample), 0
        self._base = None if base is None else card_of(base, sample)
        self._kept = frozenset(self._base.entries if self._base else ())
        self._reluctance = _RELUCTANCES[0] if self._base else 0.0
        depth, least = config.max_depth or 0, config.min_samples_leaf or 1
        if config.max_size is None and (config.max_leaves, config.max_terms) != (None, None) and base is None:
            terms = READABLE_TERMS if config.max_terms is None else min(config.max_terms, LARGEST_SIZE)
            self._limits = Limits(None, config.max_leaves or READABLE_LEAVES, terms, depth, least)
        else:
            size = min(config.max_size or max(DEFAULT_SIZE, self._base.size if self._base else 0), LARGEST_SIZE)
            self._limits = Limits(size, min(config.max_leaves or size + 1, size + 1), config.max_terms, depth, least)
        self._is_size_given = (config.max_size if self._limits.size else config.max_leaves) is not None
        self._chooses_splits = (config.max_size, config.max_leaves, config.max_terms, base) == (None,) * 4
        self._outgrown: list[Card] = []
        self._confirmer = confirmer
        self.strengths: list[float] = []  # of the tree's splits, in preorder

    def grow(self) -> tuple[Node, list[CurvePoint]]:
        search = self._search(self._base)
        if self._base:
            search = self._loosened(search)
        cards = self._smaller_cards(search)
        chosen = cards[-1] if self._base else self._choose(cards)
        curve = [self._validation.curve_point(self._on_search_rows(card), card is chosen) for card in cards]
        root = self._finished(chosen, may_grow=self._is_size_given and chosen is cards[-1])
        most_leaves = self._config.max_leaves if self._limits.size else self._limits.leaves
        for leaf in (leaves := root.leaves()):
            reason = reason_to_stop(leaf, len(leaves), self._config, most_leaves)
            leaf.stop("max_size" if reason == "close_to_best" and chosen.size == self._limits.size else reason)
        return root, curve

    def trial(self) -> tuple[float, bool]:
        """Search once. Return the loss, and whether any score is negative."""
        card = self._search(None).card
        return card.loss, bool(card.scores(self._validation.search.x).min() < 0)

    def _loosened(self, kept: Search) -> Search:
        """Allow smaller changes while keeping the shape costs too much, beside a tree that is grown afresh."""
        self._reluctance = 0.0
        bar = (
            _DEAREST_SHAPE * self._search(None).card.loss
            + _NEGLIGIBLE * self._loss.constant(self._validation.search).sse
        )
        self._reluctance = _RELUCTANCES[0]
        for reluctance in _RELUCTANCES[1:]:
            if kept.card.loss > bar:
                self._reluctance = reluctance
                kept = self._search(kept.card)
        return kept

    def _search(self, start: Card | None) -> Search:
        rows = self._validation.search
        limits = replace(self._limits, least_rows=self._validation.leaf_size(self._limits.least_rows))
        search = Search(rows, self._loss, limits, self._manner(_ROUGH if self._recipe.refines else _HASTY), self._pulse)
        search.start(_within(start, rows, limits) if start else Card())
        # With the knots in their true places, so that no split is spent on mending one.
        search.move_knots()
        if start:
            search.move_cuts()
        self._outgrown = search.grow()
        if self._recipe.refines:
            search.move_cuts()
            search.move_knots()
            search.rearrange()
            search.grow()
            search.mend()
        return search

    def _smaller_cards(self, search: Search) -> list[Card]:
        """Return the search's card after those that it shrinks to, from the smallest."""
        if self._limits.size is None:
            return [*(card for card in self._outgrown if len(card.cuts) < len(search.card.cuts)), search.card]
        cards, shares = [search.card], [self._measure(search.card)]
        while cards[-1].size > 1:
            is_close = CLOSE_IF_FREE.holds(shares[-1], min(shares))
            if not is_close and not self._recipe.refines:
                break
            search.shrink(max(int(cards[-1].size * (_NEXT_SIZE if is_close else _NEXT_SIZE_ONCE_CLEARLY_WORSE)), 1))
            cards.append(search.card)
            shares.append(self._measure(search.card))
        return cards[::-1]

    def _choose(self, cards: list[Card]) -> Card:
        closeness = CLOSE_IF_SET if self._is_size_given else CLOSE_IF_FREE
        return closeness.smallest(cards, [self._measure(card) for card in cards])

    def _finished(self, card: Card, may_grow: bool) -> Node:
        """More rows can justify more terms, which a card that `may_grow` takes up to the limit."""
        card, sample, loss = _within(card, self._sample, self._limits), self._validation.search, self._loss
        if self._recipe.refines:
            sample = self._finishing_rows()
            limits = self._limits if may_grow else replace(self._limits, size=self._limits.size and card.size)
            if len(card.coef) and self._is_wild(card, sample):
                card = Card(card.cuts, card.entries, card.fill)
            search = Search(sample, loss, limits, self._manner(_FINE), self._pulse)
            search.start(card)
            search.move_cuts()
            search.move_knots()
            search.move_cuts(_WORTH_OF_A_ROUND_THRESHOLD * self._chooses_splits)
            search.mend()
            card = search.solved(with_short_knots(sample, loss, search.card, self._kept))
            if sample.link == "softmax" and card.entries and self._limits.size:
                card = with_fewer_classes(sample, loss, card, _WORTH_OF_SHORTER_FORMULAS, _FINE.tolerance)
        elif not len(card.coef):
            search = Search(sample, loss, self._limits, self._manner(_HASTY), self._pulse)
            search.start(card)
            card = search.card
        if self._confirmer:
            self.strengths = [self._confirmer.strength(card, path) for path in sorted(card.cuts)]
        return written_out(self._sample, loss, card, card.loss / sample.weights.sum())

    def _is_wild(self, card: Card, sample: Sample) -> bool:
        """Through a link, a few new rows can have such errors that no term would seem worth its price."""
        before = card.loss / self._validation.search.weights.sum()
        return self._loss.total(sample, card.scores(sample.x)) > _WILD * before * sample.weights.sum()

    def _finishing_rows(self) -> Sample:
        sample = self._sample
        most = min(_MOST_FINISHING_ROWS, _MOST_FINISHING_SCORES // sample.outputs.shape[1])
        most = max(most, len(self._validation.search.x))
        if len(sample.x) <= most:
            return sample
        order = np.random.default_rng([self._config.seed, *b"finish"]).permutation(len(sample.x))
        return sample.take(np.sort(order[np.argsort(order >= sample.n_real, kind="stable")[:most]]))

    def _manner(self, manner: Manner) -> Manner:
        is_free = self._config.max_size is None and self._config.max_terms is None
        least_gain = _TERM_GAIN_IF_FREE if is_free else _TERM_GAIN_IF_SET
        affordable = manner.knots * _MOST_COLUMNS_WITH_ALL_KNOTS // max(len(self._sample.leaf_columns), 1)
        knots = min(manner.knots, max(affordable, _FEWEST_KNOTS))
        if self._chooses_splits:
            by_chance = _SPLIT_GAIN_BY_CHANCE / np.sqrt(self._sample.n_real)
            gain = min(_LEAST_SPLIT_GAIN + by_chance, _SPLIT_GAIN_THAT_ALWAYS_PAYS)
            manner = replace(manner, least_split_gain=gain, is_real=self._is_real)
        if self._limits.size is None:  # A proposal looks at a few terms, and such a split changes them all.
            manner = replace(manner, cuts_tried=2 * manner.cuts_tried)
        return replace(manner, knots=knots, least_gain=least_gain, reluctance=self._reluctance, kept=self._kept)

    def _is_real(self, card: Card, path: str) -> bool:
        return self._confirmer is None or self._confirmer.strength(card, path) >= _LEAST_STRENGTH

    def _on_search_rows(self, card: Card) -> Node:
        return card.to_nodes(self._validation.search)[""]

    def _measure(self, card: Card) -> float:
        """Return 1 − R². Thousands of synthetic rows, which have no noise, judge it better than a few held ones do."""
        has_synthetic_rows = len(self._sample.x) > self._sample.n_real
        share = None if has_synthetic_rows else self._validation.unexplained(self._on_search_rows(card))
        return card.loss / (self._loss.constant(self._validation.search).sse or 1.0) if share is None else share

    def _pulse(self) -> None:
        """How long a search takes is not known beforehand, so its progress only nears the end."""
        self._choices += 1
        self._progress(self._choices / (self._choices + _CHOICES_TO_HALF_WAY))


def _within(card: Card, sample: Sample, limits: Limits) -> Card:
    """Remove the splits that break a limit on these rows. Each gives way to its larger side."""
    while card.cuts:
        sizes = {path: sample.count_real(rows) for path, rows in card.route(sample.x).items()}
        faults = [path for path in card.paths[1:] if sizes[path] < limits.least_rows or len(path) > limits.depth]
        if not faults and len(card.cuts) < limits.leaves:
            break
        path = (faults[0] if faults else min(card.leaves(), key=sizes.__getitem__))[:-1]
        card = card.without_cut(path, max("lr", key=lambda side: sizes[path + side]))
    return card
