"""How often the report's intervals hold the truth, and how often its findings are false alarms.

Run `python -m benchmarks.rates`. One tree is fitted per black box. The truth is its figure on 400,000 rows, and each
trial measures it on a sample of those.
"""

import sys
from collections import defaultdict

import numpy as np
import pandas as pd

from treestill import distill
from treestill._entry.tree import frozen_of
from treestill._report.copies import Repeats
from treestill._report.decisions import decision_rates
from treestill._report.groups import groupings
from treestill._report.metrics import Yardstick
from treestill._report.outliers import find_outliers
from treestill._report.rows import Rows, Scored


def score(rows):
    return np.where(rows["a"] > 0, 1.5, -0.5) * rows["b"] + rows["c"] + 0.5 * np.sin(9 * rows["c"])


def chances(logit):
    second = 1 / (1 + np.exp(-np.asarray(logit)))
    return np.column_stack([1 - second, second])


BLACK_BOXES = {
    "regressor": (lambda rows: np.asarray(score(rows))[:, None], {"reading": "values"}),
    "skewed regressor": (lambda rows: np.exp(np.asarray(score(rows)) / 3)[:, None], {"reading": "values"}),
    "classifier": (lambda rows: chances(score(rows)), {"reading": "probabilities"}),
    "rare class": (lambda rows: chances(score(rows) - 4.2), {"reading": "probabilities", "cutoff": 0.1}),
}


def population(name, count, rng):
    """Return a yardstick, and the rows that samples are drawn from."""
    model, config = BLACK_BOXES[name]
    columns = {column: rng.normal(size=count + 2000) for column in "abc"}
    frame = pd.DataFrame(columns)
    result = distill(model, frame[:2000], algorithm="slim", max_leaves=4, stability_runs=0, proxy_rows=0, **config)
    yardstick = Yardstick(frozen_of(result.tree), result.fidelity["spread"], result.fidelity["tolerance"])
    return yardstick, Rows(columns, {}, model(frame), np.arange(len(frame))).take(slice(2000, None))


def figures(metrics):
    """Yield each figure's name, value and interval."""
    for name in ("r2", "rmse", "mae", "p95_error", "within_tolerance", "agreement", "macro_f1"):
        if metrics.get(name) is not None:
            yield name, metrics[name], metrics["intervals"].get(name)
    for entry in metrics.get("by_class", ())[1:]:
        yield from ((name, entry[name], interval) for name, interval in entry["intervals"].items())


def coverage(yardstick, rows, size, trials, rng):
    guess, held = yardstick.tree.predict(rows.columns), defaultdict(list)
    truth = {name: value for name, value, _ in figures(yardstick.measure_whole(rows.outputs, guess, rng))}
    for _ in range(trials):
        sample = rng.integers(len(rows), size=size)
        for name, _, interval in figures(yardstick.measure_whole(rows.outputs[sample], guess[sample], rng)):
            held[name] += [interval[0] <= truth[name] <= interval[1]] if interval else []
    return {name: np.mean(hits) for name, hits in held.items()}


def weak_by_chance(yardstick, rows, trials, rng):
    """The share of reports that call one of 40 random groups, of 600 rows in all, weak."""
    alarms = 0
    for _ in range(trials):
        sample = rows.take(rng.integers(len(rows), size=600))
        sample.extra["lot"] = rng.integers(40, size=600).astype(str).astype(object)
        scored = Scored.by(yardstick.tree, sample)
        (lots,) = groupings(["lot"], yardstick, scored, yardstick.measure(sample.outputs, scored.outputs), None)
        alarms += any(group["weak"] for group in lots["groups"])
    return alarms / trials


def ratio_coverage(rates, size, trials, rng):
    held = []
    for _ in range(trials):
        hits = rng.binomial(size, rates)
        groups = decision_rates([0, 1], np.column_stack([size - hits, hits]), np.ones(len(rates), dtype=bool))
        for group, rate in zip(groups, rates, strict=True):
            low, high = group[1]["intervals"]["ratio"]
            held.append(low <= rate / max(rates) <= high)
    return np.mean(held)


def outliers_by_chance(draw, trials):
    """The share of tables, of 1,000 rows and one column, in which a row is set aside."""
    tables = (Rows({"x": draw(1000)}, {}, np.zeros((1000, 1)), np.arange(1000)) for _ in range(trials))
    return np.mean([find_outliers(rows, "table", False)[0].any() for rows in tables])


def overlap_by_chance(values, trials, rng):
    """The share of fresh tables, of three columns with this many values each, that are said to hold fitting rows."""

    def table(count):
        return {name: rng.integers(values, size=count).astype(float) for name in "abc"}

    return np.mean([Repeats.of(table(1500)).seen_in(table(400))[0] > 0 for _ in range(trials)])


def main(trials=1000, count=400_000):
    rng = np.random.default_rng(0)
    for name in BLACK_BOXES:
        yardstick, rows = population(name, count, rng)
        for size in (100, 1000):
            rates = coverage(yardstick, rows, size, trials, rng)
            print(f"{name}, {size} rows:", ", ".join(f"{figure} {rate:.1%}" for figure, rate in rates.items()))
        print(f"{name}: a random group is weak in {weak_by_chance(yardstick, rows, trials // 2, rng):.1%}")
    for rates in ([0.8, 0.6], [0.3] * 2, [0.3] * 10):
        print(f"ratios of the rates {rates}, 100 rows each: {ratio_coverage(rates, 100, trials, rng):.1%}")
    for name, draw in {
        "normal": lambda count: rng.normal(size=count),
        "log-normal, sigma 2": lambda count: rng.lognormal(0, 2, count),
        "Pareto, shape 1": lambda count: rng.pareto(1, count),
    }.items():
        print(f"outliers in a {name} column: {outliers_by_chance(draw, trials):.1%}")
    for values in (3, 12, 40):
        print(f"overlap of fresh rows, {values} values a column: {overlap_by_chance(values, trials, rng):.1%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
