"""One model as every method gets it: through the same process, with its calls counted."""

import time

import numpy as np
import pandas as pd

from treestill import distill
from treestill._entry.result import sources_of


class Subject:
    def __init__(self, name, model, reference, test):
        self.name, self.reference, self.test, self.calls = name, reference, test, 0
        # The tree plays no part, so it is a quick one.
        self.result = distill(
            model, reference, algorithm="cart", max_leaves=4, holdout=0, stability_runs=0, feature_groups={}
        )
        self.black_box = sources_of(self.result).black_box
        self.columns = self.black_box.signature.columns
        self.names = [column.name for column in self.columns]
        self.levels = {
            column.name: np.array(sorted({*reference[column.name], *test[column.name]}), dtype=object)
            for column in self.columns
            if not column.is_number
        }

    def ask(self, frame):
        self.calls += len(frame)
        return self.black_box.predict(
            {name: frame[name].to_numpy(object if name in self.levels else float) for name in self.names}
        )

    def coded(self, frame):
        """Return a matrix of numbers, with each level as its position."""
        cells = (
            np.searchsorted(self.levels[name], frame[name].to_numpy(object)) if name in self.levels else frame[name]
            for name in self.names
        )
        return np.column_stack([*cells]).astype(float)

    def ask_coded(self, matrix):
        self.calls += len(matrix)
        cells = zip(self.names, matrix.T, strict=True)
        return self.black_box.predict(
            {name: self.levels[name][values.astype(int)] if name in self.levels else values for name, values in cells}
        )


def timed(work, *arguments, **options):
    start = time.perf_counter()
    result = work(*arguments, **options)
    return result, time.perf_counter() - start


def print_table(rows, formats):
    """Print each case, and the medians."""
    table = pd.DataFrame(rows).set_index("Case")
    table.loc["median"] = table.median()
    print("\n| Case |", " | ".join(table), "|\n|---" + "|---" * len(table.columns) + "|")
    for name, row in table.iterrows():
        print(f"| {name} |", " | ".join(format(value, spec) for value, spec in zip(row, formats, strict=True)), "|")
