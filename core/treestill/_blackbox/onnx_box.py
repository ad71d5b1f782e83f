"""An ONNX model as a black box: packs a table's columns for the child process, and reads its answers."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treestill._base.arrays import Columns, Floats, Mask
from treestill._base.errors import LimitError, ModelError
from treestill._base.limits import Limits
from treestill._blackbox.answers import AnswerReader
from treestill._blackbox.heads import Heads, Unreadable
from treestill._blackbox.nursery import Nursery
from treestill._blackbox.process import ModelProcess, ModelSource
from treestill._blackbox.signature import BlackBox, Signature
from treestill._tables.column import Column

Outputs = dict[str, NDArray[Any]]
# Fixed, so that the same rows are always computed in the same way. The time limit applies to each batch.
BATCH_ROWS = 2048


def as_codes(cells: NDArray[Any], levels: Sequence[str]) -> Floats:
    """Return each level's position. Any other cell is missing, as it is to a pandas category."""
    codes = {level: code for code, level in enumerate(levels)}
    return np.array([codes.get(cell, np.nan) for cell in cells.tolist()], dtype=np.float64)


class Feeder:
    def __init__(
        self,
        process: ModelProcess,
        columns: Sequence[Column],
        inputs: Mapping[str, Sequence[str]],
        outputs: Sequence[str],
        row_by_row: bool = False,
        probing: bool = False,
    ) -> None:
        self._process = process
        self._numbers = [column for column in columns if column.type != "text" or column.coded]
        self._texts = [column for column in columns if column.type == "text" and not column.coded]
        self._missing_texts = np.array([column.missing_text for column in self._texts], dtype=object)
        self._required = [index for index, column in enumerate(self._numbers) if not column.accepts_missing]
        self._strict_numbers = [
            (index, np.array(column.known_levels, dtype=np.float64))
            for index, column in enumerate(self._numbers)
            if not column.accepts_unknown
        ]
        self._strict_texts = [
            (index, {*(column.known_levels or ()), *([column.missing_text] if column.accepts_missing else [])})
            for index, column in enumerate(self._texts)
            if not column.accepts_unknown
        ]
        position = {column.name: index for group in (self._numbers, self._texts) for index, column in enumerate(group)}
        self._plan = {
            "positions": {name: [position[column] for column in fed] for name, fed in inputs.items()},
            "outputs": list(outputs),
            "row_by_row": row_by_row,
            "probing": probing,
        }

    def run(self, columns: Columns) -> tuple[Mask, Outputs]:
        """Return which rows the model can take, and its outputs for those."""
        numbers, texts = self._pack(columns)
        usable = self._usable(numbers, texts)
        if not usable.all():
            numbers, texts = numbers[usable], texts[usable]
        parts = [
            self._process.run(self._plan, [numbers[start : start + BATCH_ROWS], texts[start : start + BATCH_ROWS]])
            for start in range(0, len(numbers), BATCH_ROWS)
        ]
        if len(parts) < 2:
            return usable, parts[0] if parts else {}
        names = [name for name in parts[0] if all(name in part for part in parts)]
        return usable, {name: np.concatenate([part[name] for part in parts]) for name in names}

    def usable(self, columns: Columns) -> Mask:
        return self._usable(*self._pack(columns))

    def _pack(self, columns: Columns) -> tuple[NDArray[np.float64], NDArray[Any]]:
        rows = len(columns[(self._numbers or self._texts)[0].name])
        cells = [
            as_codes(columns[column.name], column.known_levels or ()) if column.coded else columns[column.name]
            for column in self._numbers
        ]
        numbers = np.array(cells, dtype=np.float64)
        texts = np.array([columns[column.name] for column in self._texts], dtype=object)
        texts = texts.reshape(len(self._texts), rows).T
        if None in texts:
            texts = np.where(np.equal(texts, np.array(None)), self._missing_texts, texts)
        return numbers.reshape(len(self._numbers), rows).T, texts

    def _usable(self, numbers: NDArray[np.float64], texts: NDArray[Any]) -> Mask:
        usable = np.ones(len(numbers), dtype=bool)
        if self._required:
            usable &= ~np.isnan(numbers[:, self._required]).any(axis=1)
        for index, levels in self._strict_numbers:
            usable &= np.isin(np.trunc(numbers[:, index]), levels)
        for index, known in self._strict_texts:
            usable &= np.array([text in known for text in texts[:, index]], dtype=bool)
        return usable


class OnnxBox(BlackBox):
    def __init__(self, process: ModelProcess, signature: Signature) -> None:
        self.signature = signature
        self._process = process
        self._answers = AnswerReader(signature)
        outputs = [*signature.outputs, *signature.checked_outputs]
        self._feeder = Feeder(process, signature.columns, signature.inputs, outputs, signature.row_by_row)

    def predict(self, columns: Columns) -> Floats:
        usable, outputs = self._feeder.run(columns)
        if outputs and usable.all():
            return self._answers.read(outputs)
        answers = np.full((len(usable), len(self.signature.output_names)), np.nan)
        if outputs:
            answers[usable] = self._answers.read(outputs)
        return answers

    @contextlib.contextmanager
    def heads(self) -> Iterator[Heads]:
        signature = self.signature
        try:
            reply, arrays = self._process.read_heads(signature.outputs)
            if "unreadable" in reply:
                raise Unreadable(reply["unreadable"])
            nodes, (roots,), (members,), leaves, weights, (numbers,), content = arrays
            taps = [f"treestill_tap{index}" for index in range(reply["taps"])]
            with contextlib.closing(ModelProcess(content.tobytes(), self._process.limits)) as encoder:
                feeder = Feeder(encoder, signature.columns, signature.inputs, taps, signature.row_by_row)
                tables = {"nodes": nodes, "roots": roots, "members": members, "leaves": leaves, "weights": weights}
                encode = partial(_encoded, feeder, taps)
                yield Heads(**tables, margins=reply["margins"], numbers=numbers, words=reply["words"], encode=encode)
        except (ModelError, LimitError):  # What they say may quote a cell.
            raise Unreadable("Its graph could not be read, or its encoder run, within the limits.") from None

    def close(self) -> None:
        self._process.close()


def _encoded(feeder: Feeder, taps: list[str], columns: Columns) -> list[Floats]:
    usable, outputs = feeder.run(columns)
    if not usable.all():
        raise Unreadable("Its encoder refuses some of its own levels.")
    return [outputs[tap] for tap in taps]


def reopen(model: ModelSource | None, signature: Signature, limits: Limits, nursery: Nursery | None = None) -> BlackBox:
    """Return the black box of a model whose signature is known. Its process starts with the first query."""
    if model is None:
        from treestill._blackbox.scored_box import ScoredBox  # It loads pandas, which serving does without.

        return ScoredBox(signature)
    return OnnxBox(ModelProcess(model, limits, nursery), signature)
