"""Compares the answers to a row: the tree's, the black box's and production's."""

from collections.abc import Sequence

import numpy as np

from treestill._base.arrays import Floats, Mask
from treestill._base.errors import DataError
from treestill._explain.shapes import Trust
from treestill._tree.frozen import FrozenTree

Score = float | Sequence[float]

# Wide enough for float32 arithmetic on another machine, and for a probability logged to four decimals.
_SAME_SCORE = 1e-4
_PROBABILITIES_SUM_WITHIN = 0.02


class Comparer:
    """Outputs are (rows, outputs), with NaN for a row that has none. Released formats replay by these rules."""

    def __init__(self, tree: FrozenTree, report: Trust) -> None:
        self._tree, self._classes = tree, tree.classes
        self._spread, self._tolerance = np.array(report["spread"]), np.array(report["tolerance"] or [])

    def are_same(self, one: Floats, other: Floats) -> Mask:
        """Whether the black box's outputs differ by no more than rounding."""
        allowed = _SAME_SCORE * (1.0 if self._classes else self._spread + np.abs(one) / 100)
        return np.asarray((np.abs(one - other) <= allowed).all(axis=-1))

    def same_output(self, one: Sequence[float], other: Sequence[float]) -> bool:
        return len(one) == len(other) and bool(self.are_same(np.array(one), np.array(other)))

    def agree(self, surrogate: Floats, other: Floats) -> Mask:
        if self._classes:
            return np.asarray(self._tree.class_indices(surrogate) == self._tree.class_indices(other))
        return np.asarray((np.abs(surrogate - other) <= self._tolerance).all(axis=1))

    def production_outputs(self, scores: Sequence[Score | None] | None, count: int) -> Floats:
        outputs = np.full((count, len(self._spread)), np.nan)
        for row, score in enumerate(scores or ()):
            try:
                if score is not None:
                    outputs[row] = self.production_output(score)
            except DataError as error:
                raise DataError(f"instances[{row}]: {error}", error.code) from None
        return outputs

    def production_output(self, given: Score) -> list[float]:
        """Raises `DataError` if the model could not have given this score."""
        output = list(given) if isinstance(given, Sequence) else [given]
        width, is_binary = len(self._spread), self._tree.task == "binary"
        if not all(isinstance(value, int | float) and abs(value) < 1e300 for value in output):
            raise DataError(f"The production score must be finite numbers, not {given!r:.60}.")
        if is_binary and len(output) == 1:
            output = [1 - output[0], output[0]]
        if len(output) != width:
            raise DataError(f"The production score needs one number per output, {width} in all, not {len(output)}.")
        if self._classes and (min(output) < 0 or abs(sum(output) - 1) > _PROBABILITIES_SUM_WITHIN):
            lone = ", or the second class's alone" if is_binary else ""
            raise DataError(
                f"The production score must be the probabilities of {self._classes!r:.200} in that order{lone}, "
                f"not {given!r:.60}."
            )
        return output
