"""The four model-based algorithms against partykit's `lmtree`, in CPU time on the same rows, and then at scale.

Run `python -m benchmarks.partykit`. It needs Rscript with partykit (Debian: r-cran-partykit).
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.study.scenarios import SCENARIOS, simulate
from treestill import ModelTreeRegressor

_ALGORITHMS = ("slim", "guide", "mob", "ctree")
SHAPES = ((10_000, 20), (100_000, 20), (10_000, 100), (100_000, 100))
_REPEATS = 7
_PROMISED_RATIO = 10
# partykit counts depth in nodes, so its 7 is our 6. The first fit is left out on both sides.
_LMTREE = f"""
suppressMessages(library(partykit))
rows <- read.csv(commandArgs(TRUE)[1])
fit <- function() lmtree(y ~ x1 + x2 + x3 | x1 + x2 + x3, data = rows, minsize = 50, maxdepth = 7, alpha = 0.05)
leaves <- width(fit())
cat(median(replicate({_REPEATS}, sum(system.time(fit())[1:2]))), leaves)
"""


def time_lmtree(x, y):
    with tempfile.TemporaryDirectory() as folder:
        table, script = Path(folder, "rows.csv"), Path(folder, "lmtree.R")
        np.savetxt(table, np.column_stack([x, y]), delimiter=",", header="x1,x2,x3,y", comments="")
        script.write_text(_LMTREE)
        seconds, leaves = subprocess.check_output(["Rscript", script, table], text=True).split()
    return float(seconds), int(leaves)


def time_ours(algorithm, x, y, repeats):
    model, seconds = ModelTreeRegressor(algorithm), []
    for _ in range(repeats):
        start = time.process_time()
        model.fit(x, y)
        seconds.append(time.process_time() - start)
    return statistics.median(seconds), model.tree_.n_leaves


def compare():
    """Print the times on the study's smooth scenario, and return the least ratio."""
    run = simulate("smooth", "lm", seed=0)
    reference, leaves = time_lmtree(run.x_train, run.train)
    print("| 1,000 × 3 | Leaves | CPU ms | Times faster |\n|---|---|---|---|")
    print(f"| lmtree | {leaves} | {1000 * reference:.0f} | |")
    ratios = []
    for algorithm in _ALGORITHMS:
        time_ours(algorithm, run.x_train, run.train, 1)
        seconds, leaves = time_ours(algorithm, run.x_train, run.train, _REPEATS)
        ratios.append(reference / seconds)
        print(f"| {algorithm} | {leaves} | {1000 * seconds:.1f} | {ratios[-1]:.0f} |")
    return min(ratios)


def scale():
    print("\n| CPU seconds (leaves) |", " | ".join(_ALGORITHMS), "|\n|---|---|---|---|---|")
    random = np.random.default_rng(0)
    for rows, columns in SHAPES:
        x = random.uniform(-1, 1, (rows, columns))
        y = SCENARIOS["smooth"].truth(*x.T) + random.normal(0, 0.01, rows)
        cells = ("{:.1f} ({})".format(*time_ours(algorithm, x, y, 1)) for algorithm in _ALGORITHMS)
        print(f"| {rows:,} × {columns} |", " | ".join(cells), "|", flush=True)


def main():
    if not shutil.which("Rscript"):
        sys.exit("Rscript is missing. On Debian: apt-get install r-cran-partykit")
    least_ratio = compare()
    scale()
    sys.exit(least_ratio < _PROMISED_RATIO)


if __name__ == "__main__":
    main()
