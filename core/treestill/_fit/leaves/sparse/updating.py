"""A least-squares fit that terms enter and leave by rank-one updates, with no refit."""

from typing import NamedTuple

import numpy as np
from numba import njit

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.gram import REORDER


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


class Vacancy(NamedTuple):
    """What a `Fit` would become if one term left it."""

    column: int  # the term's feature; -1 if no term leaves
    refund: float  # the term's price, less the sum of squares that it explained
    overlap: Floats  # (wide,): the term's coefficient when each candidate is fitted by the terms
    scale: float  # each candidate's `free` grows by this times its overlap squared
    lost_pull: Floats  # (targets,): and its `pull` by this times its overlap


@njit(cache=True, nogil=True, fastmath=REORDER)
def enter(fit: Fit, slot: int, members: Indices, products: Floats, norm: float, variance: float) -> bool:
    """Add the sum of the `members` candidates, given its `products` and its own `norm`, unless it repeats the terms."""
    slots, inverse = len(fit.groups), len(products)
    overlaps, through, free = np.zeros(slots), np.zeros(slots), norm
    for other in range(slots):
        for member in members:
            overlaps[other] += fit.products[other, member]
            through[other] += fit.solved[other, member]
        free -= overlaps[other] * through[other]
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
