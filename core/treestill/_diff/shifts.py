"""Two versions' answers on the same rows, made comparable."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from treestill._base.arrays import Floats, Indices
from treestill._diff.shapes import ImportanceChange, Shift
from treestill._report.version import RunningVersion
from treestill._tree.frozen import FrozenTree

# Before and after.
Versions = tuple[RunningVersion, RunningVersion]


def output_order(before: FrozenTree, after: FrozenTree) -> list[int] | str:
    """Return where each of `after`'s outputs is among `before`'s, or why they cannot be compared."""
    if before.task != after.task:
        return f"The task changed from {before.task} to {after.task}."
    old, new = ([str(name) for name in tree.classes or tree.document["outputs"]] for tree in (before, after))
    if sorted(old) == sorted(new):
        return [old.index(name) for name in new]
    if after.classes is None and len(old) == len(new):
        # Exporters name a regressor's outputs as they please.
        return list(range(len(new)))
    return f"The {'classes' if after.classes else 'outputs'} changed from {old!r:.200} to {new!r:.200}."


def share_changes(before: dict[str, float], after: dict[str, float]) -> list[ImportanceChange]:
    """Return every feature of either, the largest change first. What is left of rounding is no change."""
    shares = ((name, before.get(name, 0.0), after.get(name, 0.0)) for name in after | before)
    changes: list[ImportanceChange] = [
        {"feature": name, "before": old, "after": new, "change": round(new - old, 8) + 0.0} for name, old, new in shares
    ]
    return sorted(changes, key=lambda entry: -abs(entry["change"]))


@dataclass(frozen=True)
class Answers:
    """(rows, outputs) outputs and a classifier's class indices, both in the later version's order."""

    before: Floats
    after: Floats
    labels: tuple[Indices, Indices] | None

    @classmethod
    def align(cls, trees: tuple[FrozenTree, FrozenTree], order: list[int], before: Floats, after: Floats) -> Self:
        """Each version's labels come from its own cutoff."""
        if trees[1].classes is None:
            return cls(before[:, order], after, None)
        labels = np.argsort(order)[trees[0].class_indices(before)], trees[1].class_indices(after)
        return cls(before[:, order], after, labels)

    def shift(self, rows: Indices | slice = slice(None)) -> Shift:
        change = self.after[rows] - self.before[rows]
        return {
            "n": len(change),
            "mean_shift": change.mean(axis=0).tolist(),
            "mean_absolute_shift": float(np.abs(change).mean()),
            "max_shift": float(np.abs(change).max()),
            "flipped": None if self.labels is None else float((self.labels[0][rows] != self.labels[1][rows]).mean()),
        }
