"""How often drift is found in rows that have none, and in rows that have some.

Run it as `python -m benchmarks.drift`. Every check draws its own reference, since that is a sample too.
"""

import argparse

import numpy as np
import pandas as pd

from treestill import distill
from treestill._drift.histograms import RowCounter, make_histograms
from treestill._drift.judging import DriftJudge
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


def is_drift_found(result: Distillation, reference: Rows, new: Rows) -> bool:
    """One tree and proxy serve every reference, and only their features' levels and ranges are read anew."""
    fitted, prepared = np.arange(len(reference)) % 5 > 0, sources_of(result).prepared
    features, _ = describe_features(reference.take(fitted).columns, ["town"])
    tree = FrozenTree(result.tree.to_dict() | {"features": features})
    proxy = prepared.attributor.proxy if prepared else None
    histograms = make_histograms(tree, result.signature, proxy, reference, fitted)
    tally = RowCounter(histograms, tree, None, proxy).count(new.columns, new.outputs)
    return DriftJudge(histograms, tree, result.fidelity, {}).drift(tally)["drifted"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", type=int, default=200, help="Per cell at 200 rows, and a fifth of it at 200,000.")
    checks, random = parser.parse_args().checks, np.random.default_rng(0)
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


if __name__ == "__main__":
    main()
