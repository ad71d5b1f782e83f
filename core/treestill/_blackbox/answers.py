"""Turns a model's raw outputs into values or class probabilities, as its signature says."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treestill._base.arrays import Floats
from treestill._base.errors import ModelError
from treestill._blackbox.description import split_choice
from treestill._blackbox.signature import Signature
from treestill._tables.levels import number_level

ROUNDING = 2e-3  # How far probabilities may stray from [0, 1] and from a sum of 1: float16 needs this much.


def select(outputs: Mapping[str, NDArray[Any]], choices: Sequence[str]) -> NDArray[Any]:
    parts = []
    for choice in choices:
        name, column = split_choice(choice, outputs)
        parts.append(outputs[name] if column is None else outputs[name][:, column : column + 1])
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def spell_labels(labels: NDArray[Any]) -> list[str | None]:
    """Spell each label as `str` spells a class, with None for NaN."""
    return [
        label if isinstance(label, str | None) else None if label != label else number_level(label)
        for label in labels.ravel().tolist()
    ]


def softmax(logits: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


class AnswerReader:
    def __init__(self, signature: Signature) -> None:
        self._signature = signature
        classes = [str(label) for label in signature.classes or ()]
        own = [str(label) for label in signature.model_classes or classes]
        self._label_positions: dict[str | None, int] = {label: index for index, label in enumerate(own)}
        # The model's own classes in another order move its columns. Other names only rename them.
        self._order = [own.index(label) for label in classes] if own != classes and set(own) == set(classes) else None

    def read(self, outputs: Mapping[str, NDArray[Any]]) -> Floats:
        """Return (rows, outputs), with NaN throughout a row that is not finite."""
        signature = self._signature
        answers = self._convert(select(outputs, signature.outputs))
        if answers.shape[1] != len(signature.output_names):
            raise ModelError(
                f"The model gave {answers.shape[1]} values for a row, and {len(signature.output_names)} before.",
                "model_failed",
            )
        finite = np.isfinite(answers).all(axis=1)
        for name in signature.checked_outputs:
            finite &= ~np.isnan(outputs[name]).any(axis=1)
        if not finite.all():
            answers[~finite] = np.nan
        return answers if self._order is None else answers[:, self._order]

    def _convert(self, raw: NDArray[Any]) -> Floats:
        reading = self._signature.reading
        if reading == "labels":
            count = len(self._label_positions)
            positions = np.array([self._label_positions.get(label, -1) for label in spell_labels(raw)])[:, None]
            return np.where(positions < 0, np.nan, positions == np.arange(count))
        values = raw.astype(np.float64)
        if reading == "values":
            return values
        if reading == "logits":
            return softmax(values)
        if reading == "positive_logit":
            return softmax(np.hstack([np.zeros_like(values), np.where(np.isinf(values), np.nan, values)]))
        if reading == "positive_probability":
            values = np.hstack([1 - values, values])
        inside = np.minimum(np.maximum(values, 0.0), 1.0)
        return np.where(np.abs(inside - values) <= ROUNDING, inside, np.nan)
