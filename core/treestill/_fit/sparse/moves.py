"""A least-squares fit that terms enter and leave, and the search for the best such move.

No move is tried by refitting: the gain of every addition, removal and exchange follows from `Fit`.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.gram import REORDER
from treestill._fit.sparse.candidates import LEVELS, Layout

NO_SLOT = -1


class Fit(NamedTuple):
    """Each term sits in a slot; slot 0 is the intercept. Wide arrays span the candidates, targets, then slots."""

    products: Floats  # (slots, wide): inner products of each term; a unit vector over the slots
    solved: Floats  # (slots, wide): inverse Gram × products, which ends in the coefficients and that inverse
    free: Floats  # (candidates,): the sum of squares that the terms leave, plus the ridge
    floor: Floats  # (candidates,): with less `free` than this, a candidate only repeats the terms
    pull: Floats  # (targets, candidates): inner products with the residuals
    groups: Indices  # (slots,): each term's group; negative for the intercept and for an empty slot
    variances: Floats  # (slots,): each term's sum of squares about its mean
    weight: float  # of all rows
    ridge: float  # as a share of a term's own variance
    overlap: float  # the share that `floor` is of a candidate's variance


class Prices(NamedTuple):
    """What a term must gain. All are in units of the sum of squares."""

    term: float
    extra: float  # for a knot or a set of levels, and again for a feature that no other term has
    is_knotted: Floats  # (candidates,)
    is_ornate: Floats  # (slots,): the term has a knot or a set of levels


@njit(cache=True, nogil=True, fastmath=REORDER)
def enter(fit: Fit, slot: int, members: Indices, products: Floats, norm: float) -> bool:
    """Add the sum of the `members` candidates, given its `products` and its own `norm`, unless it repeats the terms."""
    slots, inverse = len(fit.groups), len(products)
    overlaps, through, free = np.zeros(slots), np.zeros(slots), norm
    for other in range(slots):
        for member in members:
            overlaps[other] += fit.products[other, member]
            through[other] += fit.solved[other, member]
        free -= overlaps[other] * through[other]
    variance = max(norm - overlaps[0] ** 2 / fit.weight, 0.0) if slot else 0.0
    free += fit.ridge * variance
    if norm <= 0 or not free > 0.5 * (fit.overlap * variance + 1e-9 * norm):
        return False

    _subtract(fit.products[slot, :inverse], -1.0, products)
    fit.products[slot, inverse + slot], fit.variances[slot] = 1.0, variance
    fresh = fit.products[slot].copy()
    for other in range(slots):
        if overlaps[other] != 0:
            _subtract(fresh, overlaps[other], fit.solved[other])
    for other in range(slots):
        if through[other] != 0:
            _subtract(fit.solved[other], through[other] / free, fresh)
    _subtract(fit.solved[slot], -1 / free, fresh)
    _account(fit, fresh, 1 / free, len(fit.free))
    return True


@njit(cache=True, nogil=True, fastmath=REORDER)
def leave(fit: Fit, slot: int) -> None:
    inverse = fit.solved.shape[1] - len(fit.groups)
    own = fit.solved[slot].copy()
    for other in range(len(fit.groups)):
        _subtract(fit.solved[other], own[inverse + other] / own[inverse + slot], own)
        fit.solved[other, inverse + slot] = 0.0
    _account(fit, own, -1 / own[inverse + slot], len(fit.free))
    fit.solved[slot].fill(0.0)
    fit.products[slot].fill(0.0)
    fit.groups[slot] = -1


@njit(cache=True, nogil=True, fastmath=REORDER)
def _subtract(into: Floats, times: float, vector: Floats) -> None:
    for index in range(len(into)):
        into[index] -= times * vector[index]


@njit(cache=True, nogil=True, fastmath=REORDER)
def _account(fit: Fit, direction: Floats, scale: float, count: int) -> None:
    for candidate in range(count):
        fit.free[candidate] -= scale * direction[candidate] ** 2
    for target in range(len(fit.pull)):
        _subtract(fit.pull[target], scale * direction[count + target], direction)


@njit(cache=True, nogil=True, fastmath=REORDER, error_model="numpy")
def best_move(
    fit: Fit, layout: Layout, prices: Prices, may_add: bool, may_swap: bool
) -> tuple[float, int, int, Indices]:
    """Return the best move's profit, the slot that it empties, and the group and candidates that it adds."""
    count, slots, targets = len(fit.free), len(fit.groups), len(fit.pull)
    uses = np.zeros(layout.columns[-1] + 1, dtype=np.int64)
    for group in fit.groups:
        if group >= 0:
            uses[layout.columns[group]] += 1
    best, best_slot, best_group, members = 0.0, NO_SLOT, -1, np.empty(0, dtype=np.int64)
    profits, coef = np.empty(count), np.zeros(targets)

    # Slot 0 never leaves, so it stands for a plain addition.
    for slot in range(0 if may_add else 1, slots):
        if slot and fit.groups[slot] < 0:
            continue
        own, scale, refund, column = fit.solved[slot], 0.0, 0.0, -1
        if slot:
            scale, column = 1 / own[count + targets + slot], layout.columns[fit.groups[slot]]
            refund = prices.term + prices.extra * (prices.is_ornate[slot] + (uses[column] == 1))
            for target in range(targets):
                coef[target] = scale * own[count + target]
                refund -= coef[target] * own[count + target]
            if refund > best:
                best, best_slot, best_group = refund, slot, -1
            if not may_swap:
                continue

        profits.fill(0.0)
        for target in range(targets):
            pull = fit.pull[target]
            for candidate in range(count):
                profits[candidate] += (pull[candidate] + coef[target] * own[candidate]) ** 2
        for candidate in range(count):
            free = fit.free[candidate] + scale * own[candidate] ** 2
            profit = profits[candidate] / free - prices.extra * prices.is_knotted[candidate]
            profits[candidate] = profit if free > fit.floor[candidate] else -np.inf

        for group in range(len(layout.kinds)):
            first, stop = layout.first_candidate[group], layout.first_candidate[group + 1]
            is_same = layout.columns[group] == column
            margin = refund - prices.term - prices.extra * (uses[layout.columns[group]] == is_same)
            found, bar, within = -1, best - margin, profits[first:stop]
            for offset in range(len(within)):
                # Plain candidates come first, and keep their place against one that differs only by rounding.
                if within[offset] > bar:
                    found, bar = offset, within[offset] + 1e-9 * abs(within[offset])
            if found >= 0:
                best, best_slot, best_group = bar + margin, slot or NO_SLOT, group
                members = np.full(1, first + found)
            if layout.kinds[group] == LEVELS and stop - first > 3 and (is_same or not slot or not may_add):
                gain, levels = _best_level_set(fit, first, stop, own, scale, coef)
                if gain - prices.extra + margin > best:
                    best, best_slot, best_group = gain - prices.extra + margin, slot or NO_SLOT, group
                    members = levels
    return best, best_slot, best_group, members


@njit(cache=True, nogil=True, fastmath=REORDER)
def _best_level_set(fit: Fit, first: int, stop: int, own: Floats, scale: float, coef: Floats) -> tuple[float, Indices]:
    """Rank the levels by their mean residual, and try every leading and every trailing run of them."""
    targets, slots, weights = len(coef), len(fit.groups), fit.products[0]
    pulls, lead, strongest = np.empty((stop - first, targets)), 0, 0.0
    for level in range(stop - first):
        strength = 0.0
        for target in range(targets):
            pulls[level, target] = fit.pull[target, first + level] + coef[target] * own[first + level]
            strength += pulls[level, target] ** 2
        if weights[first + level] > 0 and strength > strongest * weights[first + level]:
            lead, strongest = level, strength / weights[first + level]

    order, keys, present = np.empty(stop - first, dtype=np.int64), np.empty(stop - first), 0
    for level in range(stop - first):
        if weights[first + level] > 0:
            key, place = 0.0, present
            for target in range(targets):
                key += pulls[level, target] * pulls[lead, target] / weights[first + level]
            while place and keys[place - 1] > key:
                order[place], keys[place] = order[place - 1], keys[place - 1]
                place -= 1
            order[place], keys[place] = first + level, key
            present += 1

    best, chosen = 0.0, order[:0]
    for from_top in (False, True):
        products, solved, pull = np.zeros(slots), np.zeros(slots), np.zeros(targets)
        weight = unique = 0.0
        for size in range(1, present // 2 + 1):
            level = order[present - size if from_top else size - 1]
            weight, unique = weight + weights[level], unique + own[level]
            variance = weight * (1 - weight / fit.weight)
            free, gain = weight + fit.ridge * variance + scale * unique**2, 0.0
            for slot in range(slots):
                products[slot] += fit.products[slot, level]
                solved[slot] += fit.solved[slot, level]
                free -= products[slot] * solved[slot]
            for target in range(targets):
                pull[target] += pulls[level - first, target]
                gain += pull[target] ** 2
            if size > 1 and free > fit.overlap * variance + 1e-9 * weight and gain > best * free:
                best, chosen = gain / free, order[present - size : present] if from_top else order[:size]
    return best, chosen.copy()
