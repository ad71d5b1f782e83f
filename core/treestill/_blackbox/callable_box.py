"""A Python callable as a black box. It is the caller's own code, so it runs in this process, without limits."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from treestill._base.arrays import Columns, Floats
from treestill._base.config import Config
from treestill._base.errors import DataError, ModelError
from treestill._base.limits import Limits
from treestill._base.wording import quoted
from treestill._blackbox.answers import AnswerReader
from treestill._blackbox.description import Classes
from treestill._blackbox.evidence import Evidence
from treestill._blackbox.frame_index import index_to_feed
from treestill._blackbox.mapping import possible_features
from treestill._blackbox.meaning import decide
from treestill._blackbox.probing import sample_rows
from treestill._blackbox.signature import BlackBox, Signature
from treestill._blackbox.signing import sign
from treestill._tables.column import Column, Table
from treestill._tables.frames import as_frame, is_array
from treestill._tables.levels import number_level
from treestill._tables.raw import Body, Request
from treestill._tables.reading import convert, find_extra_columns, find_named, infer_column, load
from treestill._tables.sources import open_table
from treestill._tables.spellings import LARGEST_EXACT_INTEGER, as_float

_INPUT, _OUTPUT = "input", "output"
_TIMES = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}
_FEW_TIMES = 12
_FEW_KEYS = 100


class _Caller:
    """Calls the function with the kind of table that the user passed: same container, labels and types."""

    def __init__(
        self, function: Callable[[Any], Any], data: Any, originals: dict[str, pd.Series], table: Table, index: list[Any]
    ) -> None:
        self._function, self._index = function, index
        self._decimals = {name for name, cells in originals.items() if pd.api.types.infer_dtype(cells) == "decimal"}
        self._container = _container(data)
        self._originals = originals
        # A level stands for the value that it was spelled from, such as a date or a number in a category.
        self._values = {
            name: dict(zip(table.columns[name][::-1], original.to_numpy(dtype=object)[::-1], strict=True))
            for name, original in originals.items()
            if table.columns[name].dtype == object
        }

    def ask(self, columns: Columns, names: Sequence[str]) -> Evidence:
        frame = pd.concat([self._restored(name, columns[name]) for name in names], axis=1)
        try:
            answer = self._function(self._container(frame.set_index(self._index) if self._index else frame))
        except Exception as error:
            raise ModelError(f"The model raised {type(error).__name__}: {error}", "model_failed") from error
        labels = [str(label) for label in answer.columns] if isinstance(answer, pd.DataFrame) else []
        is_named = len(set(labels)) == len(labels) and labels != [str(index) for index in range(len(labels))]
        return Evidence({_OUTPUT: _as_matrix(answer, len(frame))}, column_names=labels if is_named else None)

    def _restored(self, name: str, values: Any) -> pd.Series:
        original = self._originals.get(name)
        if original is None:
            return pd.Series(values, name=name)
        if name in self._values:
            values = np.fromiter((self._values[name].get(value, value) for value in values), object, len(values))
        elif name in self._decimals:
            values = np.array(
                [None if number != number else Decimal(repr(number)) for number in values.tolist()], object
            )
        series = pd.Series(values, name=original.name, dtype=values.dtype)
        if isinstance(original.dtype, np.dtype) and original.dtype.kind in "iub" and series.isna().any():
            return series
        try:
            return series.astype(original.dtype)
        except (TypeError, ValueError):
            return series


def _container(data: Any) -> Callable[[pd.DataFrame], Any]:
    if is_array(data):
        return lambda frame: np.array(frame, order="C")
    if isinstance(data, list | tuple):
        return lambda frame: frame.to_dict("records")
    if isinstance(data, dict):
        return lambda frame: {label: values.to_numpy() for label, values in frame.items()}
    return lambda frame: frame


def _as_matrix(answer: Any, rows: int) -> Any:
    try:
        values = np.asarray(answer.detach() if hasattr(answer, "detach") else answer)
        if values.dtype.kind in "OUST":
            values = np.asarray(pd.Series(values.ravel()).infer_objects()).reshape(values.shape)
    except (TypeError, ValueError):
        values = np.empty(0)
    is_text = values.dtype == object and all(isinstance(value, str) or pd.isna(value) is True for value in values.flat)
    if not values.size or (rows > 1 and values.shape[:1] != (rows,)) or not (is_text or values.dtype.kind in "fiub"):
        raise ModelError(
            f"The model must answer {rows:,} rows with a number, a label or a list of numbers for each, but it gave "
            f"{type(answer).__name__} of shape {values.shape}.",
            "model_failed",
        )
    return values.reshape(rows, -1)


class CallableBox(BlackBox):
    def __init__(self, caller: _Caller, signature: Signature) -> None:
        self.signature = signature
        self._caller = caller
        self._answers = AnswerReader(signature)
        self._lock = threading.Lock()
        self._closed = False

    def predict(self, columns: Columns) -> Floats:
        names = self.signature.inputs[_INPUT]
        if self._closed:
            raise ModelError("The model has been closed.", "model_failed")
        if not len(columns[names[0]]):
            return np.empty((0, len(self.signature.output_names)))
        with self._lock:
            return self._answers.read(self._caller.ask(columns, names).outputs)

    def close(self) -> None:
        self._closed = True


def connect_callable(
    function: Callable[[Any], Any], data: Any, config: Config, limits: Limits
) -> tuple[BlackBox, Table]:
    owner = getattr(function, "__self__", function)
    given = [name for names in (config.inputs or {}).values() for name in names]
    raw = open_table(data, Request(given, config, limits))
    extra = find_extra_columns(raw, config)
    names = list(dict.fromkeys(find_named("inputs", given, raw)))
    outcomes = [extra[name] for name in (config.target, *(config.production_scores or ())) if name]
    amounts = [extra[name] for name in (config.weight, config.exposure) if name]
    outcomes += [name for name in amounts if name not in getattr(owner, "feature_names_in_", ())]
    names = names or [name for name in possible_features(raw) if name not in outcomes]
    if not names:
        raise DataError("The table has no columns for the model.")
    frame = pd.DataFrame() if isinstance(data, str | os.PathLike) else as_frame(data)
    index = index_to_feed(function, data, names) if isinstance(data, pd.DataFrame) else []
    if index:
        frame, names = frame.reset_index(), [*(str(label).strip() for label in index), *names]
    body = load(raw, {name: name for name in names} | extra)
    originals = {str(label).strip(): values for label, values in frame.items() if str(label).strip() in names}
    columns = [_describe(name, originals.get(name), body) for name in names]
    table = convert(raw, body, columns, list(extra), config)
    caller = _Caller(function, data, originals, table, index)

    def ask(rows: Columns) -> Evidence:
        evidence, classes = caller.ask(rows, names), _own_classes(owner)
        may_be_probability = not hasattr(owner, "fit") and not evidence.misfit([_OUTPUT], "positive_probability")
        is_regressor = classes is None and not may_be_probability
        return replace(evidence, classes=classes, is_regressor=is_regressor, is_callable=True)

    evidence = ask(sample_rows(table, np.ones(len(body.row_numbers), dtype=bool)))
    meaning = decide(evidence, config)
    if meaning.reading == "labels" and not evidence.classes:  # A rare class may be absent from the sample.
        evidence = ask(table.finite_rows())
    signature, guesses = sign(columns, {_INPUT: names}, raw.names, table, evidence, meaning, config)
    warnings = [*table.warnings, *guesses, *_date_warnings(originals), *_rounding_warnings(originals, columns)]
    return CallableBox(caller, signature), replace(table, warnings=warnings)


def _date_warnings(originals: dict[str, pd.Series]) -> Iterator[str]:
    for name, cells in originals.items():
        if pd.api.types.infer_dtype(cells) in _TIMES and cells.nunique() > _FEW_TIMES:
            yield (
                f"Column {quoted(name)} holds dates or times, which a tree takes as labels without an order. Convert "
                "it to a number, such as days since a fixed date, and convert that back inside the callable."
            )


def _describe(name: str, original: pd.Series | None, body: Body) -> Column:
    if original is None:
        return infer_column(name, body.cells[name])
    kind = pd.api.types.infer_dtype(original)
    if kind == "boolean":
        return Column(name=name, type="boolean")
    if _is_rounded(original) and _are_keys(original):
        return Column(name=name, type="text")
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        return Column(name=name, type="integer" if kind == "integer" else "float")
    return Column(name=name, type="text")


def _is_rounded(cells: pd.Series) -> bool:
    """Whether they are whole numbers that would change on their way through float64."""
    if pd.api.types.infer_dtype(cells) != "integer" or cells.isna().all():
        return False
    is_large = max(-int(cells.min()), int(cells.max())) > LARGEST_EXACT_INTEGER
    return is_large and any(as_float(number) != number for number in cells.dropna().tolist())


def _are_keys(cells: pd.Series) -> bool:
    """Levels keep every digit, but have no order, which nanoseconds since a date need."""
    distinct = cells.dropna().unique().tolist()
    return len(distinct) <= _FEW_KEYS or len(set(map(as_float, distinct))) < len(distinct)


def _rounding_warnings(originals: dict[str, pd.Series], columns: Sequence[Column]) -> Iterator[str]:
    for column in columns:
        if column.type == "integer" and _is_rounded(originals[column.name]):
            yield (
                f"Column {quoted(column.name)} holds whole numbers beyond {LARGEST_EXACT_INTEGER:,}, which reach the "
                "callable with their last digits rounded. If they are keys, give them as text."
            )


def _own_classes(owner: Any) -> Classes | None:
    """Return the classes of the scikit-learn classifier whose method the callable is."""
    classes = getattr(owner, "classes_", None)
    if not isinstance(classes, np.ndarray) or classes.ndim != 1 or len(classes) < 2:
        return None
    labels = [label if isinstance(label, str) else number_level(label) for label in classes.tolist()]
    is_whole = classes.dtype.kind in "iub" or (classes.dtype.kind == "f" and not (classes % 1).any())
    return [int(label) for label in labels] if is_whole else labels
