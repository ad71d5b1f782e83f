"""The best set of one feature's levels to add as a single term."""

import numpy as np
from numba import njit

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.gram import REORDER
from treestill._fit.leaves.sparse.updating import Fit, Vacancy


@njit(cache=True, nogil=True, fastmath=REORDER)
def best_level_set(fit: Fit, vacancy: Vacancy, first: int, stop: int) -> tuple[float, Indices]:
    """Rank the candidates `first` to `stop` by their mean residual, and try each leading and trailing run of them."""
    pulls = np.empty((stop - first, len(fit.pull)))
    for level in range(first, stop):
        for target in range(len(fit.pull)):
            pulls[level - first, target] = fit.pull[target, level] + vacancy.lost_pull[target] * vacancy.overlap[level]
    order = _ranked(pulls, fit.products[0, first:stop])
    low_gain, low_size = _best_run(fit, vacancy, pulls, first, order)
    high_gain, high_size = _best_run(fit, vacancy, pulls, first, order[::-1].copy())
    if high_gain > low_gain:
        return high_gain, first + order[len(order) - high_size :]
    return low_gain, first + order[:low_size]


@njit(cache=True, nogil=True, fastmath=REORDER)
def _ranked(pulls: Floats, weights: Floats) -> Indices:
    """Order the levels that have rows. With several targets, it is along the residual of the strongest level."""
    lead, strongest = 0, 0.0
    for level in range(len(weights)):
        strength = 0.0
        for pull in pulls[level]:
            strength += pull**2
        if weights[level] > 0 and strength > strongest * weights[level]:
            lead, strongest = level, strength / weights[level]

    # An insertion sort, since Numba takes seconds to compile its own.
    order, keys, count = np.empty(len(weights), dtype=np.int64), np.empty(len(weights)), 0
    for level in range(len(weights)):
        if weights[level] > 0:
            key, place = 0.0, count
            for target in range(pulls.shape[1]):
                key += pulls[level, target] * pulls[lead, target] / weights[level]
            while place and keys[place - 1] > key:
                order[place], keys[place] = order[place - 1], keys[place - 1]
                place -= 1
            order[place], keys[place] = level, key
            count += 1
    return order[:count]


@njit(cache=True, nogil=True, fastmath=REORDER)
def _best_run(fit: Fit, vacancy: Vacancy, pulls: Floats, first: int, order: Indices) -> tuple[float, int]:
    """Return the gain and the length of the best run that starts `order` and holds two to half of its levels."""
    slots = len(fit.groups)
    products, solved, pull = np.zeros(slots), np.zeros(slots), np.zeros(pulls.shape[1])
    weight = overlap = best = 0.0
    best_size = 0
    for size in range(1, len(order) // 2 + 1):
        level = first + order[size - 1]
        weight, overlap = weight + fit.products[0, level], overlap + vacancy.overlap[level]
        variance = weight * (1 - weight / fit.weight)
        free, gain = weight + fit.ridge * variance + vacancy.scale * overlap**2, 0.0
        for slot in range(slots):
            products[slot] += fit.products[slot, level]
            solved[slot] += fit.solved[slot, level]
            free -= products[slot] * solved[slot]
        for target in range(len(pull)):
            pull[target] += pulls[level - first, target]
            gain += pull[target] ** 2
        if size > 1 and free > fit.overlap * variance + 1e-9 * weight and gain > best * free:
            best, best_size = gain / free, size
    return best, best_size
