"""Prints our figures beside the published ones, and fails if one that we promise is out of bounds.

Run `python -m benchmarks.study`.
"""

import argparse
import math
import sys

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
    """Print one block, and return the promised figures that it misses."""
    figures = [figure for figure in _DECIMALS if published[figure].notna().any()]
    print("| algorithm | settings | range of leaves |", " | ".join(figures), "|")
    print("|---" * (3 + len(figures)) + "|")
    misses = []
    for row, ours in repeat(published, runs):
        theirs = row._asdict()
        cells = [cell(ours[name], theirs[name], _DECIMALS[name]) if pd.notna(theirs[name]) else "" for name in figures]
        spread = f"{ours.leaves.min()}-{ours.leaves.max()} ({row.fewest}-{row.most})"
        print("|", " | ".join([row.algorithm, row.settings, spread, *cells]), "|", flush=True)
        if row.settings in ("gamma=0.05", "alpha=0.05"):
            missed = [name for name, bound in _PROMISED.items() if abs(ours[name].mean() - theirs[name]) > bound]
            misses += [f"{row.scenario}, {row.black_box}, {row.algorithm}: {name}" for name in missed]
    return misses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(PROTOCOLS), help=f"any of {', '.join(PROTOCOLS)}")
    parser.add_argument("--runs", type=int, help="default: as published")
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - PROTOCOLS.keys():
        parser.error(f"unknown scenario: {', '.join(sorted(unknown))}")

    print(f"Ours (published). * marks a gap of more than {_STANDARD_ERRORS} standard errors.")
    misses = []
    for (scenario, black_box), published in PUBLISHED.groupby(["scenario", "black_box"], sort=False):
        if scenario in arguments.scenarios:
            runs = arguments.runs or PROTOCOLS[scenario].runs
            print(f"\n{scenario}, {black_box}: {runs} runs\n")
            misses += report(published, runs)
    print("\nAt 0.05, beyond 0.6 leaves or 0.003 of test R²:", "; ".join(misses) or "none")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
