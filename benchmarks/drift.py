"""How often drift is found in rows that have none, and in rows that have some.

Run it as `python -m benchmarks.drift`. Every check draws its own reference, since that is a sample too.
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd

from treestill import distill
from treestill._drift.histograms import ROWS, Counts, Histograms, RowCounter, Tally, make_histograms
from treestill._drift.judging import DriftJudge
from treestill._drift.latest import _change, latest_drift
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
    features, _ = describe_features(reference.take(fitted).columns, list({"town"} & {*reference.columns}))
    tree = FrozenTree(result.tree.to_dict() | {"features": features})
    proxy = prepared.attributor if prepared else None
    histograms = make_histograms(tree, result.signature, proxy, reference, fitted)
    return DriftJudge(histograms, tree, result.fidelity, {}), RowCounter(histograms, tree, None, proxy)


def is_drift_found(result: Distillation, reference: Rows, new: Rows) -> bool:
    judge, counter = judge_of(result, reference)
    return judge.drift(counter.count(new.columns, new.outputs))["drifted"]


def drawn(
    histograms: Histograms, pool: Counts, rows: int, nights: int, random: np.random.Generator
) -> tuple[list[Tally], list[np.ndarray]]:
    """Draw counts from a large pool's shares, each section by itself. Return them by night, and by section."""
    sections = [
        random.multinomial(rows, own / own.sum(), nights)
        if len(own) > 1
        else random.binomial(rows, own / pool[ROWS], (nights, 1))
        for own in pool.values()
    ]
    cells = np.concatenate([histograms.cells(name, np.array(0), np.arange(len(own))) for name, own in pool.items()])
    return [Tally(cells, counts) for counts in np.hstack(sections)], sections


def watch(result: Distillation, years: int, nights: int, random: np.random.Generator) -> None:
    """Look after each steady night, and then after each with a shift. `result` has only the model's three columns."""
    print("\n| Rows a night | Years with a false alarm | Nights to find the shift |\n|---|---|---|")
    names = result.tree.feature_names
    pool = table(50_000, random)[names]
    pools = labelled(pool), labelled(pool.assign(x3=pool["x3"] + _SHIFT))
    judge, counter = judge_of(result, labelled(table(3000, random)[names]))
    steady, shifted = (counter.histograms.counts(counter.count(one.columns, one.outputs)) for one in pools)
    for rows in (100, 1000):
        alarms, delays = 0, []
        for _ in range(years):
            reference = drawn(judge.histograms, steady, 3000, 1, random)[0][0]
            judge = replace(judge, histograms=replace(judge.histograms, reference=reference))
            past, sections = drawn(judge.histograms, steady, rows, nights, random)
            # With no change the whole history is judged, and after its first rows that hardly moves.
            looks = (
                night
                for night in range(1, nights + 1)
                if night * rows <= 1500
                or night == nights
                or _change([one[:night] for one in sections[1:]], sections[0][:night, 0])
            )
            alarms += any(latest_drift(judge, past[:night]).drift["drifted"] for night in looks)
            past += drawn(judge.histograms, shifted, rows, 30, random)[0]
            found = (late for late in range(1, 31) if latest_drift(judge, past[: nights + late]).drift["drifted"])
            delays.append(next(found, 30))
        print(f"| {rows:,} | {alarms} of {years} | median {np.median(delays):g}, at most {max(delays)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", type=int, default=200, help="Per cell at 200 rows, and a fifth of it at 200,000.")
    parser.add_argument("--years", type=int, default=40)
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
    narrow = distill(model, table(5000, random)[used], algorithm="slim", max_leaves=4, **settings)
    watch(narrow, options.years, options.nights, random)


if __name__ == "__main__":
    main()
