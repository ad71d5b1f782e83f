"""Prints our figures beside the published ones, and fails if one that we promise is out of bounds.

Run `python -m benchmarks.study`.
"""

import argparse
import math
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import pandas as pd

from benchmarks.study.experiment import PROTOCOLS, PUBLISHED, repeat

_DECIMALS = {
    "leaves": 2,
    "train_r2": 4,
    "test_r2": 4,
    "rand": 3,
    "share": 2,
    "split_features": 2,
    "df": 2,
    "on_noise": 3,
}
_PROMISED = {"leaves": 0.6, "test_r2": 0.003}
_STANDARD_ERRORS = 3


def cell(runs, published, decimals):
    """Both means carry sampling error; the published one is taken to have as much as ours, and is rounded."""
    allowed = _STANDARD_ERRORS * math.sqrt(2) * runs.sem() + 10**-decimals
    mark = " *" if abs(runs.mean() - published) > allowed else ""
    return f"{runs.mean():.{decimals}f} ({published:.{decimals}f}){mark}"


def report(published, runs):
    """Return one block's table, and the promised figures that it misses."""
    scenario, black_box = published.iloc[0][["scenario", "black_box"]]
    runs = runs or PROTOCOLS[scenario].runs
    figures = [figure for figure in _DECIMALS if published[figure].notna().any()]
    lines = [["algorithm", "settings", "range of leaves", *figures], ["---"] * (3 + len(figures))]
    misses = []
    for row, ours in repeat(published, runs):
        theirs = row._asdict()
        cells = [cell(ours[name], theirs[name], _DECIMALS[name]) if pd.notna(theirs[name]) else "" for name in figures]
        spread = f"{ours.leaves.min()}-{ours.leaves.max()} ({row.fewest}-{row.most})"
        lines.append([row.algorithm, row.settings, spread, *cells])
        if row.settings in ("gamma=0.05", "alpha=0.05"):
            missed = [name for name, bound in _PROMISED.items() if abs(ours[name].mean() - theirs[name]) > bound]
            misses += [f"{scenario}, {black_box}, {row.algorithm}: {name}" for name in missed]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"\n{scenario}, {black_box}: {runs} runs\n\n{table}", misses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(PROTOCOLS), help=f"any of {', '.join(PROTOCOLS)}")
    parser.add_argument("--runs", type=int, help="default: as published")
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - PROTOCOLS.keys():
        parser.error(f"unknown scenario: {', '.join(sorted(unknown))}")

    print(f"Ours (published). * marks a gap of more than {_STANDARD_ERRORS} standard errors.", flush=True)
    misses = []
    chosen = PUBLISHED[PUBLISHED.scenario.isin(arguments.scenarios)]
    blocks = [block for _, block in chosen.groupby(["scenario", "black_box"], sort=False)]
    with ProcessPoolExecutor() as pool:
        for table, missed in pool.map(partial(report, runs=arguments.runs), blocks):
            print(table, flush=True)
            misses += missed
    print("\nAt 0.05, beyond 0.6 leaves or 0.003 of test R²:", "; ".join(misses) or "none")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
