"""Run `python -m benchmarks.speed`, with the `benchmarks` dependency group installed. It exits 1 past a limit."""

import sys
import time
import tracemalloc
from unittest import mock

import lightgbm
import numpy as np
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

from treestill import ModelTreeRegressor
from treestill._fit.growth import screening, threads

_DEPTH, _MIN_LEAF, _REPEATS = 4, 50, 3


def table(rows, columns, seed=0):
    """Slopes, curves and interactions on every scale, so that each tree uses its whole depth."""
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, (rows, columns))
    interactions = 2 * x[:, 0] * x[:, 1] + 2 * (x[:, 2] > 0.3) * x[:, 3] + x[:, 4] * x[:, 5]
    curves = np.sin(3 * x[:, 6]) + x[:, 7] ** 2
    return x, x @ np.linspace(1, 0, columns) + interactions + curves + random.normal(0, 0.1, rows)


def slim(x, y):
    model = ModelTreeRegressor("slim", leaf="linear", max_depth=_DEPTH, min_samples_leaf=_MIN_LEAF, gamma=0)
    return model.fit(x, y)


def cart(x, y):
    return DecisionTreeRegressor(max_depth=_DEPTH, min_samples_leaf=_MIN_LEAF).fit(x, y)


def linear_tree(x, y):
    """Two rounds, since LightGBM's first tree always has constant leaves."""
    settings = {"linear_tree": True, "num_leaves": 2**_DEPTH, "min_data_in_leaf": _MIN_LEAF, "num_threads": 1}
    return lightgbm.train(settings | {"verbose": -1}, lightgbm.Dataset(x, y), 2)


def cpu_seconds(work, *arguments, repeats=_REPEATS):
    """Return the least time of several runs, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = work(*arguments)
        times.append(time.process_time() - start)
    return min(times), result


def peak_gigabytes(x, y):
    """The table, and the most that a fit allocates at once. NumPy and Numba both report to tracemalloc."""
    tracemalloc.start()
    slim(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (peak + x.nbytes) / 1e9


def measurements():
    """Yield what is measured, our figure, what it is held against, that figure, and the limit on their ratio."""
    small, large, wide, new = table(100_000, 20), table(1_000_000, 20), table(50_000, 200), table(100_000, 20, seed=1)
    slim(*small).predict(small[0])  # compiles or loads the kernels

    small_fit = cpu_seconds(slim, *small)[0]
    yield "Fit 100,000 × 20, s", small_fit, "CART", cpu_seconds(cart, *small)[0], 1.5
    (large_fit, model), (cart_fit, cart_model) = cpu_seconds(slim, *large), cpu_seconds(cart, *large, repeats=1)
    yield "Fit 1,000,000 × 20, s", large_fit, "CART", cart_fit, 0.5
    yield "Fit 1,000,000 × 20, s", large_fit, "LightGBM", cpu_seconds(linear_tree, *large)[0], 0.65
    yield "Fit 1,000,000 × 20, s", large_fit, "a tenth of the rows", small_fit, 12
    yield "Fit 50,000 × 200, s", cpu_seconds(slim, *wide)[0], "CART", cpu_seconds(cart, *wide, repeats=1)[0], 10
    ours, theirs = (cpu_seconds(fitted.predict, large[0], repeats=9)[0] for fitted in (model, cart_model))
    yield "Predict 1,000,000 × 20, s", ours, "CART", theirs, 3
    yield "Peak memory, 1,000,000 × 20, GB", peak_gigabytes(*large), "the table", large[0].nbytes / 1e9, 4
    yield "Peak memory, 50,000 × 200, GB", peak_gigabytes(*wide), "the table", wide[0].nbytes / 1e9, 50
    with mock.patch.object(screening, "_FULL_SEARCH_WORK", np.inf):
        unscreened = slim(*large)
    yield "Test 1 − R², 1,000,000 × 20", 1 - model.score(*new), "no screening", 1 - unscreened.score(*new), 1.02


def main():
    print("| SLIM | Measured | Against | Measured | Ratio |\n|---|---|---|---|---|")
    all_hold = True
    with threadpool_limits(1), mock.patch.object(threads, "_cores", lambda: 1):
        for what, figure, peer, reference, limit in measurements():
            print(f"| {what} | {figure:.3g} | {peer} | {reference:.3g} | {figure / reference:.2f} |", flush=True)
            all_hold &= figure <= limit * reference
    sys.exit(not all_hold)


if __name__ == "__main__":
    main()
