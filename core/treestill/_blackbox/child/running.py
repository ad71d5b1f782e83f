"""Feeds rows to a session in the types, shapes and batch sizes that its inputs declare."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treestill._base.errors import ModelError
from treestill._base.wording import quoted
from treestill._blackbox.child.faults import is_out_of_memory
from treestill._blackbox.description import InputDescription, split_choice, split_part
from treestill._blackbox.wire import Message

Outputs = dict[str, NDArray[Any]]
_WIDEST_OUTPUT = 2000
_MOST_PARTS_OFFERED = 200


class Runner:
    def __init__(
        self, session: Any, inputs: list[InputDescription], session_without: Callable[[Collection[str]], Any]
    ) -> None:
        self._session, self._session_without = session, session_without
        self._inputs = inputs
        self._unfed: set[str] | None = set()
        self._dictionaries: dict[str, str] = {}
        self._feeds: list[tuple[str, str, Any, list[int]]] = []
        self._outputs: dict[str, set[int | None]] = {}  # The parts that are wanted of each. None is the whole.
        self._batch_rows: int | None = None
        self._probing = self._row_by_row = False

    def follow(self, plan: Message) -> None:
        """Take the positions of each input's columns, the outputs to give, and how to batch."""
        fed = [each for each in self._inputs if each["name"] in plan["positions"]]
        unfed = {each.get("dictionary", each["name"]) for each in self._inputs if each["name"] not in plan["positions"]}
        if unfed != self._unfed:
            self._session = self._unfed = None  # Two sessions at once might not fit in memory.
            self._session, self._unfed = self._session_without(unfed), unfed
        self._dictionaries = {each["name"]: each["dictionary"] for each in fed if "dictionary" in each}
        names, self._outputs = [output.name for output in self._session.get_outputs()], {}
        for choice in plan["outputs"]:
            name, part = split_part(split_choice(choice, names)[0], names)
            self._outputs.setdefault(name, set()).add(part)
        self._probing = plan["probing"]
        self._row_by_row = plan["row_by_row"]
        self._feeds, self._batch_rows = [], 1 if self._row_by_row else None
        for described in fed:
            positions, declared = plan["positions"][described["name"]], described["shape"]
            if len(declared) < 2 and (len(positions) > 1 or not declared):  # One row, with no batch dimension.
                shape, self._batch_rows = [len(positions)] * len(declared), 1
            else:
                shape = [-1, *(size or len(positions) for size in declared[1:])]
                self._batch_rows = declared[0] or self._batch_rows
            is_run = positions == list(range(positions[0], positions[-1] + 1))
            chosen = slice(positions[0], positions[-1] + 1) if is_run else positions
            self._feeds.append((described["name"], described["dtype"], chosen, shape))

    def run(self, numbers: NDArray[np.float64], texts: NDArray[Any]) -> Outputs:
        """Return each output as (rows, columns). Probing leaves out those that do not have that form."""
        if size := self._batch_rows:
            copies = size if self._row_by_row else 1  # Alone in a fixed batch, a row has only itself for company.
            outputs = self._in_batches(numbers.repeat(copies, 0), texts.repeat(copies, 0), size, pad=True)
            return {name: values[::copies] for name, values in outputs.items()}
        try:
            return self._run_once(numbers, texts)
        except Exception as error:
            if len(numbers) == 1 or not is_out_of_memory(error):
                raise
        return self._in_batches(numbers, texts, max(1, len(numbers) // 16), pad=False)

    def _in_batches(self, numbers: NDArray[np.float64], texts: NDArray[Any], size: int, pad: bool) -> Outputs:
        rows = len(numbers)
        if pad and rows % size:
            padded = np.minimum(np.arange(rows + -rows % size), rows - 1)
            numbers, texts = numbers[padded], texts[padded]
        run = self._run_once if pad else self.run
        parts = [run(numbers[start : start + size], texts[start : start + size]) for start in range(0, rows, size)]
        return {name: np.concatenate([part[name] for part in parts])[:rows] for name in parts[0]}

    def _run_once(self, numbers: NDArray[np.float64], texts: NDArray[Any]) -> Outputs:
        dtypes = {dtype for _, dtype, _, _ in self._feeds}
        typed = {dtype: texts if dtype == "object" else numbers.astype(dtype) for dtype in dtypes}
        feeds: dict[str, Any] = {
            name: np.ascontiguousarray(typed[dtype][:, chosen]).reshape(shape)
            for name, dtype, chosen, shape in self._feeds
        }
        for key, dictionary in self._dictionaries.items():
            value = feeds.pop(key).item()
            feeds.setdefault(dictionary, {}).update({f"{key}={value}": 1.0} if isinstance(value, str) else {key: value})
        rows, outputs = len(numbers), {}
        for own, whole in zip(self._outputs, self._session.run(list(self._outputs), feeds), strict=True):
            for name, value in self._wanted(own, whole, rows):
                if _is_per_row(value, rows) and (value.size <= rows * _WIDEST_OUTPUT or not self._probing):
                    outputs[name] = value.reshape(rows, -1)
                elif not self._probing:
                    raise ModelError(f"Output {quoted(name)} does not have one answer for each row.", "model_failed")
        return outputs

    def _wanted(self, name: str, whole: Any, rows: int) -> Iterator[tuple[str, Any]]:
        """A multi-label classifier gives a (rows, classes) part for each label, in a sequence or stacked."""
        is_stacked = isinstance(whole, np.ndarray) and whole.ndim == 3 and whole.shape[1] == rows
        count = len(whole) if is_stacked or isinstance(whole, list) else 0
        wanted = self._outputs[name]
        if self._probing and not (_is_per_row(whole, rows) and whole.size <= rows * _WIDEST_OUTPUT):
            wanted = wanted.union(range(min(count, _MOST_PARTS_OFFERED)))
        if None in wanted:
            yield name, whole
        for part in sorted(part for part in wanted if part is not None):
            yield f"{name}.{part}", whole[part] if part < count else None


def _is_per_row(value: Any, rows: int) -> bool:
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiubO":
        return False
    if not value.size:
        return False
    return rows == 1 or value.shape[0:1] == (rows,) or value.shape == (1, rows)
