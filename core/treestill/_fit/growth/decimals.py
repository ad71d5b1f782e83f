"""Short decimals for the numbers that a reader has to compare against."""

import math
from collections.abc import Callable

import numpy as np

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_FLOAT64_DIGITS = 17


def shortest_decimal(
    low: float, high: float, near: float, accept: Callable[[float], bool] | None = None
) -> float | None:
    """Return the number with the fewest digits in [low, high], the closest to `near` among equals."""
    if low <= 0 <= high and (accept is None or accept(0.0)):
        return 0.0
    if not (size := max(abs(low), abs(high))):
        return None
    largest = math.floor(math.log10(size))
    for exponent in range(largest + 1, max(largest - _FLOAT64_DIGITS, -300), -1):
        nearest = round(near / 10.0**exponent)
        candidates = (float(f"{nearest + step}e{exponent}") for step in (0, -1, 1))
        fitting = [value for value in candidates if low <= value <= high and (accept is None or accept(value))]
        if fitting:
            return fitting[0]
    return None


def threshold_between(last_left: float, first_right: float) -> float:
    """Return a short t with `last_left <= t < first_right`, whether they come as float32, float64 or text."""
    low, high = max(_spellings(last_left)), min(_spellings(first_right))
    if low >= high:
        low, high = last_left, first_right  # Only float64 tells the two apart.
    middle = low / 2 + high / 2
    # Where there is room, a later value equal to t must not cross it by being rounded to float32, either.
    found = shortest_decimal(low, high, middle, lambda t: t < high and max(_spellings(t)) <= t)
    if found is None:
        found = shortest_decimal(low, high, middle, lambda t: t < high)
    return low if found is None else found


def _spellings(value: float) -> tuple[float, ...]:
    if abs(value) > _FLOAT32_MAX:
        return (value,)
    single = np.float32(value)
    return value, float(single), float(str(single))
