"""The search for the best term to add, drop or exchange. The gain of each follows from the `Fit`, with no refit."""

from typing import NamedTuple

import numpy as np
from numba import njit

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.gram import REORDER
from treestill._fit.leaves.sparse.candidates import LEVELS, Layout
from treestill._fit.leaves.sparse.level_runs import best_level_set
from treestill._fit.leaves.sparse.updating import Fit, Vacancy

NO_SLOT = -1


class Prices(NamedTuple):
    """What a term must gain. All are in units of the sum of squares."""

    term: float
    extra: float  # for a knot or a set of levels, and again for a feature that no other term has
    is_knotted: Floats  # (candidates,)
    is_ornate: Floats  # (slots,): the term has a knot or a set of levels


@njit(cache=True, nogil=True, fastmath=REORDER, error_model="numpy")
def best_move(
    fit: Fit, layout: Layout, prices: Prices, may_add: bool, may_swap: bool
) -> tuple[float, int, int, Indices]:
    """Return the best move's profit, the slot that it empties, and the group and candidates that it adds."""
    uses = _terms_per_column(fit, layout)
    best, best_slot, best_group, members = 0.0, NO_SLOT, -1, np.empty(0, dtype=np.int64)
    # Slot 0 never leaves, so it stands for a plain addition.
    for slot in range(0 if may_add else 1, len(fit.groups)):
        if slot and fit.groups[slot] < 0:
            continue
        vacancy = _vacate(fit, layout, prices, uses, slot)
        if vacancy.refund > best:
            best, best_slot, best_group = vacancy.refund, slot, -1
        if may_swap or not slot:
            tries_every_set = not slot or not may_add
            profit, group, found = _best_filling(fit, layout, prices, uses, vacancy, best, tries_every_set)
            if group >= 0:
                best, best_slot, best_group, members = profit, slot or NO_SLOT, group, found
    return best, best_slot, best_group, members


@njit(cache=True, nogil=True)
def _terms_per_column(fit: Fit, layout: Layout) -> Indices:
    uses = np.zeros(layout.columns[-1] + 1, dtype=np.int64)
    for group in fit.groups:
        if group >= 0:
            uses[layout.columns[group]] += 1
    return uses


@njit(cache=True, nogil=True, fastmath=REORDER, error_model="numpy")
def _vacate(fit: Fit, layout: Layout, prices: Prices, uses: Indices, slot: int) -> Vacancy:
    candidates, targets = len(fit.free), len(fit.pull)
    overlap, lost_pull = fit.solved[slot], np.zeros(targets)
    if not slot:
        return Vacancy(-1, 0.0, overlap, 0.0, lost_pull)
    scale, column = 1 / overlap[candidates + targets + slot], layout.columns[fit.groups[slot]]
    refund = prices.term + prices.extra * (prices.is_ornate[slot] + (uses[column] == 1))
    for target in range(targets):
        lost_pull[target] = scale * overlap[candidates + target]
        refund -= lost_pull[target] * overlap[candidates + target]
    return Vacancy(int(column), refund, overlap, scale, lost_pull)


@njit(cache=True, nogil=True, fastmath=REORDER, error_model="numpy")
def _best_filling(
    fit: Fit, layout: Layout, prices: Prices, uses: Indices, vacancy: Vacancy, best: float, tries_every_set: bool
) -> tuple[float, int, Indices]:
    """Return the profit, group and candidates of the best term for a vacancy. The group is -1 if none beats `best`."""
    gains = _candidate_gains(fit, prices, vacancy)
    best_group, members = -1, np.empty(0, dtype=np.int64)
    for group in range(len(layout.kinds)):
        first, stop = layout.first_candidate[group], layout.first_candidate[group + 1]
        is_same_column = layout.columns[group] == vacancy.column
        is_new_column = uses[layout.columns[group]] == is_same_column
        margin = vacancy.refund - prices.term - prices.extra * is_new_column
        found, bar = -1, best - margin
        for candidate in range(first, stop):
            # Plain candidates come first, and keep their place against one that differs only by rounding.
            if gains[candidate] > bar:
                found, bar = candidate, gains[candidate] + 1e-9 * abs(gains[candidate])
        if found >= 0:
            best, best_group, members = bar + margin, group, np.full(1, found)
        if layout.kinds[group] == LEVELS and stop - first > 3 and (is_same_column or tries_every_set):
            gain, levels = best_level_set(fit, vacancy, first, stop)
            if gain - prices.extra + margin > best:
                best, best_group, members = gain - prices.extra + margin, group, levels
    return best, best_group, members


@njit(cache=True, nogil=True, fastmath=REORDER, error_model="numpy")
def _candidate_gains(fit: Fit, prices: Prices, vacancy: Vacancy) -> Floats:
    """Return what each candidate would take off the sum of squares, less the price of its knot."""
    gains, overlap = np.zeros(len(fit.free)), vacancy.overlap
    for target in range(len(fit.pull)):
        pull, lost_pull = fit.pull[target], vacancy.lost_pull[target]
        for candidate in range(len(gains)):
            gains[candidate] += (pull[candidate] + lost_pull * overlap[candidate]) ** 2
    for candidate in range(len(gains)):
        free = fit.free[candidate] + vacancy.scale * overlap[candidate] ** 2
        gain = gains[candidate] / free - prices.extra * prices.is_knotted[candidate]
        gains[candidate] = gain if free > fit.floor[candidate] else -np.inf
    return gains
