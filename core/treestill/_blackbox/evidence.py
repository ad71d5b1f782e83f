"""What a model's answers to sample rows, and its graph, show about each output."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treestill._base.arrays import Floats
from treestill._base.config import Reading
from treestill._blackbox.answers import ROUNDING, select, spell_labels
from treestill._blackbox.description import Classes, split_choice

_MOST_CLASSES_SEEN = 200


@dataclass(frozen=True)
class Evidence:
    outputs: dict[str, NDArray[Any]]  # Each is (rows, columns).
    last_operators: dict[str, str] = field(default_factory=dict)
    classes: Classes | None = None  # The model's own, in the order of its columns.
    is_regressor: bool = False
    is_callable: bool = False
    column_names: list[str] | None = None  # Of a callable that answers with a data frame.
    parts: dict[str, list[int]] = field(default_factory=dict)  # Of an output with a part for each label: their widths.

    def labels(self) -> list[str]:
        return [name for name, values in self.outputs.items() if values.dtype.kind != "f"]

    def scores(self) -> list[str]:
        return [name for name, values in self.outputs.items() if values.dtype.kind == "f"]

    def values(self, choices: Sequence[str]) -> NDArray[Any]:
        return select(self.outputs, choices)

    def last_operator(self, choices: Sequence[str]) -> str:
        return self.last_operators.get(split_choice(choices[0], self.outputs)[0], "") if len(choices) == 1 else ""

    def finite(self, choices: Sequence[str]) -> Floats:
        """Return the rows without NaN. A log-probability may be minus infinity."""
        values = self.values(choices).astype(np.float64)
        return values[~np.isnan(values).any(axis=1) & (values < np.inf).all(axis=1)]

    def misfit(self, choices: Sequence[str], reading: Reading) -> str | None:
        """Say why these outputs cannot be read this way, if they cannot."""
        values = self.values(choices)
        width = values.shape[1]
        if reading in ("labels", "positive_probability", "positive_logit") and width != 1:
            return f"it needs one column, and there are {width}"
        if reading == "labels":
            seen = set(spell_labels(values)) - {None}
            if values.dtype.kind == "f" and (self.finite(choices) % 1).any():
                return "the values are not whole numbers"
            too_many = len(seen) > max(_MOST_CLASSES_SEEN, len(self.classes or ()))
            return f"there are over {_MOST_CLASSES_SEEN} different values" if too_many else None
        if values.dtype == object:
            return "the values are text"
        if reading in ("probabilities", "logits") and width == 1:
            return "it needs one column for each class, and there is one in all"
        if reading in ("probabilities", "positive_probability"):
            numbers = self.finite(choices)
            if ((numbers < -ROUNDING) | (numbers > 1 + ROUNDING)).any():
                return f"the values run from {numbers.min():.4g} to {numbers.max():.4g}, not from 0 to 1"
            if width > 1 and (np.abs(numbers.sum(axis=1) - 1) > ROUNDING).any():
                return "a row's values do not add up to 1"
        return None

    def probability_reading(self, choices: Sequence[str]) -> Reading | None:
        """Return the reading under which these outputs are class probabilities, if they show that they are."""
        values = self.finite(choices)
        if values.shape[1] == 1:  # Merely staying between 0 and 1 shows nothing.
            return "positive_probability" if self.last_operator(choices) == "Sigmoid" else None
        if not len(values):
            return None
        if self.misfit(choices, "probabilities") is None:
            return "probabilities"
        are_logarithms = (values <= ROUNDING).all() and (np.abs(np.exp(values).sum(axis=1) - 1) <= ROUNDING).all()
        return "logits" if are_logarithms else None

    def class_scores(self, choices: Sequence[str], reading: Reading) -> Floats:
        """Return one column for each class, where the largest is the class that this reading chooses."""
        scores = self.values(choices).astype(np.float64)
        if scores.shape[1] > 1:
            return scores
        return np.hstack([1 - scores if reading == "positive_probability" else -scores, scores])

    def seen_classes(self, choices: Sequence[str]) -> Classes:
        values = self.values(choices)
        seen = sorted(label for label in set(spell_labels(values)) if label is not None)
        return seen if values.dtype == object else sorted(int(label) for label in seen if "inf" not in label)

    def disagreements(self, label: str, scores: Floats, classes: Classes) -> int:
        """Count the rows whose label is not a class with the largest score."""
        position: dict[str | None, int] = {str(name): index for index, name in enumerate(classes)}
        chosen = np.array([position.get(name, -1) for name in spell_labels(self.values([label]))])
        if scores.shape[1] != len(classes):
            return len(scores)
        is_lower = scores[np.arange(len(scores)), chosen] < scores.max(axis=1) - 1e-5
        return int((((chosen < 0) | is_lower) & ~np.isnan(scores).any(axis=1)).sum())
