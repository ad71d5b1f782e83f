"""Chooses the terms of all nodes together, within one budget, by adding, dropping and exchanging them."""

import sys
from dataclasses import dataclass, replace

import numpy as np

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.gram import factor
from treestill._fit.leaves.sparse.candidates import Layout
from treestill._fit.leaves.sparse.moves import NO_SLOT, Prices, best_move
from treestill._fit.leaves.sparse.updating import Fit, enter, leave
from treestill._fit.scorecard.card import Card, Entry
from treestill._fit.scorecard.problem import Problem
from treestill._fit.scorecard.slivers import is_sliver
from treestill._tree.document import KNOTTED_BASES

READABLE_TERMS = 10
# Time and memory grow with the square of the size, and nobody reads a tree that is larger.
LARGEST_SIZE = 300
_MOST_PRODUCTS = 4_000_000
# What is left below this share of the variance is the rounding of a float32 model.
_EXACT_FIT = 1e-11
# Terms whose variances add up to the target's cost this share of the error. Terms that cancel add up to far more.
_RIDGE = 0.003
# A candidate is refused if the chosen terms leave less than this share of its variance.
_LEAST_OWN_SHARE = 0.01
# The best of many useless candidates gains about this many rows' squared error.
_CHANCE_GAIN = 6.0
# What a knot, a set of levels or one more feature must gain over the plain choice, as a share of the error.
_PLAINNESS = 3e-4


@dataclass(frozen=True)
class Allowance:
    """`least_gain` is what a term must earn, and `least_change` what any addition or exchange must, as losses."""

    size: int | None  # without one, the leaves share no terms
    terms_in_a_leaf: int | None
    least_gain: float
    least_change: float


def ridge_share(error: float, total: float) -> float:
    """Return the ridge, as a share of each term's own variance, for a fit that leaves `error` of `total`."""
    return _RIDGE * min(error / total, 1.0) if total > 0 else 0.0


def price_of_a_term(problem: Problem, allowance: Allowance, loss: float) -> float:
    chance = _CHANCE_GAIN * (0.3 + 0.7 / problem.target.shape[1]) * loss / problem.effective_rows
    return max(allowance.least_gain, chance, _EXACT_FIT * problem.total, sys.float_info.min)


def chosen(problem: Problem, card: Card, open_paths: list[str], allowance: Allowance, loss: float) -> Card:
    """Return the card with better terms, its coefficients, and its sum of squares in the problem as `loss`.

    Only the nodes in `open_paths` can gain a term, but any can lose one. `loss` is about what the card will leave.
    """
    if allowance.size is None:
        return _chosen_apart(problem, card, open_paths, allowance, loss)
    slots = len(card.cuts) + max(allowance.size, len(card.entries)) + 1
    at_once = max(_MOST_PRODUCTS // (slots * max(problem.candidates.count, 1)), 1)
    for start in range(0, max(len(open_paths), 1), at_once):
        choice = _Choice(problem, card, open_paths[start : start + at_once], allowance, loss)
        choice.improve()
        card = choice.result()
    return card


def _chosen_apart(problem: Problem, card: Card, open_paths: list[str], allowance: Allowance, loss: float) -> Card:
    """Give each leaf a copy of the terms above it, and let it choose by itself."""
    own, parts = replace(allowance, size=allowance.terms_in_a_leaf, terms_in_a_leaf=None), {}
    for leaf in card.leaves():
        region, part = problem.region(card, leaf), card.part(leaf)
        if (key := (part.entries, leaf in open_paths, np.isinf(own.least_change))) not in region.choices:
            share = region.weight.sum() / problem.model.weight.sum()
            scaled = replace(own, least_change=share * own.least_change)
            region.choices[key] = chosen(problem.within(card, leaf), part, [""] * key[1], scaled, share * loss)
        parts[leaf] = region.choices[key]
    return card.joined(parts)


def independent(gram: Floats, floors: Floats) -> Indices:
    """Return the columns of which the earlier ones leave more than their floor."""
    factored = np.array(gram, order="C")
    factor(factored, len(gram), floors)
    return np.flatnonzero(factored.diagonal())


def inverse_of(gram: Floats) -> Floats:
    scale = np.sqrt(gram.diagonal())
    return np.linalg.inv(gram / scale / scale[:, None]) / scale / scale[:, None]


class _Choice:
    """The candidates are those of a leaf, once for each open node. A slot holds an offset or a term."""

    def __init__(self, problem: Problem, card: Card, open_paths: list[str], allowance: Allowance, loss: float) -> None:
        self._problem, self._card, self._open, self._allowance = problem, card, open_paths, allowance
        self._candidates, self._loss = problem.candidates, loss
        self._offsets, self._count = card.offsets, problem.candidates.count
        self._regions = {leaf: problem.region(card, leaf) for leaf in card.leaves()}
        self._open_above = {
            leaf: [index for index, path in enumerate(open_paths) if leaf.startswith(path)] for leaf in self._regions
        }
        self._room = max((allowance.size or 0) - len(card.cuts), 0)
        self._layout = _tiled(self._candidates.layout, len(open_paths))
        self._is_knotted = np.tile(self._candidates.is_knotted, len(open_paths))
        self._start()

    def _start(self) -> None:
        card, fixed, targets = self._card, len(self._offsets), self._problem.target.shape[1]
        width, nodes = fixed + len(card.entries), len(self._open)
        gram, products = np.zeros((width + targets, width + targets)), np.zeros((width + targets, nodes, self._count))
        self._sums, norms, self._weights = np.zeros((nodes, self._count)), np.zeros(products.shape[1:]), np.zeros(nodes)
        node_weights, above, rows = np.zeros(width), np.zeros_like(norms), np.zeros(nodes)
        for leaf, region in self._regions.items():
            held = card.held_by(leaf)
            terms = [card.entries[index].term for index in held]
            constants = [index for index, path in enumerate(self._offsets) if leaf.startswith(path)]
            places = np.array([*constants, *(fixed + index for index in held), *range(width, width + targets)])
            own = np.maximum(np.arange(len(places)) + 1 - len(constants), 0)
            local = region.gram(terms)
            gram[places[:, None], places] += local[own[:, None], own]
            node_weights[places[:-targets]] += local[0, 0]
            if self._open_above[leaf]:
                totals = region.totals()
                block = np.vstack([totals.sums, region.products(terms), totals.pull])[own]
                for node in self._open_above[leaf]:
                    products[places, node] += block
                    self._sums[node] += totals.sums
                    norms[node] += totals.norms
                    above[node] += totals.above
                    rows[node] += len(region.rows)
                    self._weights[node] += local[0, 0]
        self._weights += sys.float_info.min
        ridge, squares = ridge_share(self._loss, self._problem.total), gram.diagonal()[:width].copy()
        overlap = _LEAST_OWN_SHARE + 2 * ridge
        variances = np.maximum(squares - gram[0, :width] ** 2 / (node_weights + sys.float_info.min), 0.0)
        variances[:fixed] = 0.0
        gram[np.arange(width), np.arange(width)] += ridge * variances
        kept = independent(gram[:width, :width], 0.25 * overlap * variances + 1e-9 * squares)

        count = nodes * self._count
        slots = width + max(self._room - len(card.entries), 0)
        self._targets = slice(count, count + targets)
        products, wide = products.reshape(len(products), count), np.zeros((slots, count + targets + slots))
        wide[kept, :count], wide[kept, self._targets] = products[kept], gram[kept, width:]
        wide[kept, self._targets.stop + kept] = 1.0
        inverse = np.zeros((slots, slots))
        inverse[kept[:, None], kept] = inverse_of(gram[kept[:, None], kept])
        solved = inverse @ wide
        spreads, norms = np.maximum(norms - self._sums**2 / self._weights[:, None], 0.0).ravel(), norms.ravel()
        self._floor = np.where(norms > 0, overlap * spreads + 1e-9 * norms, np.inf)
        everywhere = self._candidates.all_rows_above, len(self._candidates.cells)
        slivers = np.ravel([is_sliver(*own, *everywhere) for own in zip(above, rows, strict=True)])
        columns = np.repeat(self._candidates.layout.columns, np.diff(self._candidates.layout.first_candidate))
        is_cut = np.ravel([np.isin(columns, self._problem.cut_above + card.cut_above(path)) for path in self._open])
        self._floor[slivers * is_cut * self._is_knotted > 0] = np.inf
        self._fit = Fit(
            products=wide,
            solved=solved,
            free=norms + ridge * spreads - np.einsum("sc,sc->c", wide[:, :count], solved[:, :count]),
            floor=self._floor.copy(),
            pull=products[width:] - solved[:, self._targets].T @ wide[:, :count],
            groups=np.full(slots, -1),
            variances=np.zeros(slots),
            weight=float(gram[0, 0]),
            ridge=ridge,
            overlap=overlap,
        )
        self._entries: dict[int, Entry] = {}
        self._is_ornate = np.zeros(slots)
        for slot in kept[kept >= fixed].tolist():
            self._record(slot, card.entries[slot - fixed])

    def improve(self) -> None:
        """Get within the limits, then make the best move until none pays."""
        while surplus := self._surplus():
            solved = self._fit.solved[surplus]
            worth = (solved[:, self._targets] ** 2).sum(axis=1) / solved[:, self._targets.stop :][:, surplus].diagonal()
            self._drop(surplus[int(worth.argmin())])
        if not len(self._floor):
            return
        for _ in range(5 * len(self._is_ornate)):
            prices, has_room = self._prices(), len(self._entries) < self._room and self._empty_slot() is not None
            self._close_full_nodes()
            profit, slot, group, members = best_move(self._fit, self._layout, prices, has_room, not has_room)
            if has_room and profit <= (self._allowance.least_change if group >= 0 else 0.0):
                profit, slot, group, members = best_move(self._fit, self._layout, prices, False, True)
            if profit <= (self._allowance.least_change if group >= 0 else 0.0):
                return
            if slot != NO_SLOT:
                self._drop(slot)
            if group >= 0 and not self._add(group, members):
                return

    def result(self) -> Card:
        slots = sorted(self._entries, key=self._entries.__getitem__)
        coef = self._fit.solved[[*range(len(self._offsets)), *slots], self._targets]
        coef[0] += self._problem.centre
        entries = tuple(self._entries[slot] for slot in slots)
        return Card(self._card.cuts, entries, self._candidates.fill, coef @ self._problem.model.back, self._sse())

    def _sse(self) -> float:
        explained = np.vdot(self._fit.products[:, self._targets], self._fit.solved[:, self._targets])
        return max(self._problem.total - float(explained), _EXACT_FIT * self._problem.total)

    def _prices(self) -> Prices:
        loss = min(self._loss, self._sse())
        plain = price_of_a_term(self._problem, self._allowance, loss)
        return Prices(plain, max(plain / 4, _PLAINNESS * loss), self._is_knotted, self._is_ornate)

    def _slots_of(self, leaf: str) -> list[int]:
        return [slot for slot, entry in self._entries.items() if leaf.startswith(entry.path)]

    def _surplus(self) -> list[int]:
        """Return slots of which one must go."""
        if (most := self._allowance.terms_in_a_leaf) is not None:
            for slots in map(self._slots_of, self._regions):
                if len(slots) > most:
                    return slots
        return list(self._entries) if len(self._entries) > self._room else []

    def _close_full_nodes(self) -> None:
        if (most := self._allowance.terms_in_a_leaf) is not None:
            self._fit.floor[:] = self._floor
            for leaf, nodes in self._open_above.items():
                if len(self._slots_of(leaf)) >= most:
                    self._fit.floor.reshape(len(self._open), -1)[nodes] = np.inf

    def _empty_slot(self) -> int | None:
        slots = range(len(self._offsets), len(self._is_ornate))
        return next((slot for slot in slots if slot not in self._entries), None)

    def _drop(self, slot: int) -> None:
        leave(self._fit, slot)
        del self._entries[slot]

    def _add(self, group: int, members: Indices) -> bool:
        node, own_group = divmod(group, len(self._candidates.layout.kinds))
        own_members, slot = members - node * self._count, self._empty_slot()
        entry = Entry(self._open[node], self._candidates.term(own_group, own_members))
        if slot is None or np.isinf(self._fit.floor[members]).all():
            return False
        products = np.zeros(self._targets.stop)
        by_node = products[: self._targets.start].reshape(len(self._open), -1)
        for leaf, region in self._regions.items():
            if leaf.startswith(entry.path):
                by_node[self._open_above[leaf]] += region.products([entry.term])
                products[self._targets] += region.totals().pull[:, own_members].sum(axis=1)
        norm = float(products[members].sum())
        variance = max(norm - float(self._sums[node, own_members].sum()) ** 2 / self._weights[node], 0.0)
        if not enter(self._fit, slot, members, products, norm, variance):
            return False
        self._record(slot, entry)
        return True

    def _record(self, slot: int, entry: Entry) -> None:
        # A move only asks which feature a slot's group has, so that of the first node will do.
        self._entries[slot], self._fit.groups[slot] = entry, self._candidates.group(entry.term)
        self._is_ornate[slot] = len(entry.term.levels) > 1 or entry.term.basis in KNOTTED_BASES


def _tiled(layout: Layout, times: int) -> Layout:
    starts = np.concatenate([[0], np.cumsum(np.tile(np.diff(layout.first_candidate), times))])
    return layout._replace(
        kinds=np.tile(layout.kinds, times), columns=np.tile(layout.columns, times), first_candidate=starts
    )
