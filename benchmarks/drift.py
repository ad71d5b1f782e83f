"""How often drift is found in rows that have none, and in rows that have some.

Run it as `python -m benchmarks.drift`. Every check draws its own reference, since that is a sample too.
"""

import argparse
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd

from treestill import distill
from treestill._drift.histograms import RowCounter, Tally, make_histograms
from treestill._drift.judging import DriftJudge
from treestill._drift.latest import latest_drift
from treestill._entry.result import Distillation, sources_of
from treestill._report.rows import Rows
from treestill._tables.schema import describe_features
from treestill._tree.frozen import FrozenTree

_TOWNS = np.array([f"town {number}" for number in range(300)], object)
_SHIFT = 0.5


def table(count: int, random: np.random.Generator) -> pd.DataFrame:
    """Twenty columns, among them ties, gaps, a rare flag and a long tail of levels."""
    weights = 1 / np.arange(1, len(_TOWNS) + 1)
    numbers = {f"x{index}": random.normal(0, 1, count) for index in range(16)}
    return pd.DataFrame(numbers).assign(
        visits=random.poisson(0.7, count).astype(float),
        income=np.where(random.random(count) < 0.03, np.nan, random.lognormal(10, 1, count)),
        flag=(random.random(count) < 0.01).astype(float),
        town=random.choice(_TOWNS, count, p=weights / weights.sum()),
    )


def model(frame: pd.DataFrame) -> pd.DataFrame:
    chance = 1 / (1 + np.exp(2 - frame["x1"] - frame["x2"] * (frame["x3"] > 0)))
    return pd.DataFrame({"no": 1 - chance, "yes": chance})


def labelled(frame: pd.DataFrame) -> Rows:
    columns = {str(name): cells.to_numpy(float if cells.dtype.kind == "f" else object) for name, cells in frame.items()}
    return Rows(columns, {}, model(frame).to_numpy(), np.arange(len(frame)))


def judge_of(result: Distillation, reference: Rows) -> tuple[DriftJudge, RowCounter]:
    """One tree and proxy serve every reference, and only their features' levels and ranges are read anew."""
    fitted, prepared = np.arange(len(reference)) % 5 > 0, sources_of(result).prepared
    features, _ = describe_features(reference.take(fitted).columns, ["town"])
    tree = FrozenTree(result.tree.to_dict() | {"features": features})
    proxy = prepared.attributor if prepared else None
    histograms = make_histograms(tree, result.signature, proxy, reference, fitted)
    return DriftJudge(histograms, tree, result.fidelity, {}), RowCounter(histograms, tree, None, proxy)


def is_drift_found(result: Distillation, reference: Rows, new: Rows) -> bool:
    judge, counter = judge_of(result, reference)
    return judge.drift(counter.count(new.columns, new.outputs))["drifted"]


def nightly(counter: RowCounter, pool: Rows, rows: int, random: np.random.Generator) -> Iterator[Tally]:
    """Draw each night's counts from the shares in a large pool of rows, each section by itself."""
    histograms = counter.histograms
    shares = histograms.counts(counter.count(pool.columns, pool.outputs))
    while True:
        cells, counts = [], []
        for section, own in shares.items():
            cells.append(histograms.cells(section, np.array(0), np.arange(len(own))))
            counts.append(
                random.multinomial(rows, own / own.sum()) if len(own) > 1 else random.binomial(rows, own / len(pool))
            )
        yield Tally(np.concatenate(cells), np.concatenate(counts))


def watch(result: Distillation, years: int, nights: int, random: np.random.Generator) -> None:
    """Look after each steady night, and then after each with a shift."""
    print("\n| Rows a night | Years with a false alarm | Nights to find the shift |\n|---|---|---|")
    pool = table(50_000, random)
    pools = labelled(pool), labelled(pool.assign(x0=pool["x0"] + _SHIFT))
    for rows in (100, 1000):
        alarms, delays = 0, []
        for _ in range(years):
            judge, counter = judge_of(result, labelled(table(3000, random)))
            steady, shifted = (nightly(counter, one, rows, random) for one in pools)
            past = [*islice(steady, nights), *islice(shifted, 30)]
            found = (latest_drift(judge, past[: night + 1]).drift["drifted"] for night in range(len(past)))
            alarms += any(list(islice(found, nights)))
            delays.append(next((night + 1 for night, drifted in enumerate(found) if drifted), 30))
        print(f"| {rows:,} | {alarms} of {years} | median {np.median(delays):g}, at most {max(delays)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", type=int, default=200, help="Per cell at 200 rows, and a fifth of it at 200,000.")
    parser.add_argument("--years", type=int, default=20)
    parser.add_argument("--nights", type=int, default=365)
    options = parser.parse_args()
    checks, random = options.checks, np.random.default_rng(0)
    used = ["x1", "x2", "x3"]
    settings = {"split_features": used, "leaf_features": used, "stability_runs": 0, "proxy_rows": 3000}
    result = distill(model, table(5000, random), algorithm="slim", max_leaves=4, **settings)
    print(f"| Reference rows | New rows | False alarms | Found: a shift of {_SHIFT} SD |\n|---|---|---|---|")
    for reference_rows in (300, 5000):
        for rows, count in ((200, checks), (200_000, checks // 5)):
            found = np.zeros(2, int)
            for _ in range(count):
                reference, new = labelled(table(reference_rows, random)), table(rows, random)
                found += [
                    is_drift_found(result, reference, labelled(one)) for one in (new, new.assign(x0=new["x0"] + _SHIFT))
                ]
            print(f"| {reference_rows:,} | {rows:,} | {found[0]} of {count} | {found[1]} of {count} |", flush=True)
    watch(result, options.years, options.nights, random)


if __name__ == "__main__":
    main()
