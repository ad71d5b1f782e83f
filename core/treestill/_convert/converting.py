"""Converts a model, and refuses an export that does not give its original's answers on the table."""

import hashlib
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from onnx import helper

from treestill._base.arrays import Columns, Floats, take
from treestill._base.config import Config
from treestill._base.errors import ConfigError, DataError, ModelError, TreestillError
from treestill._base.limits import Limits
from treestill._base.wording import counted
from treestill._blackbox.connecting import connect_onnx
from treestill._blackbox.description import CONVERSION_KEY
from treestill._blackbox.onnx_box import as_codes
from treestill._blackbox.reproducing import differing_rows
from treestill._blackbox.signature import Conversion, Signature
from treestill._convert.exporting import Asked, Export, exports
from treestill._convert.originals import LIBRARIES, library_of
from treestill._tables.names import match_names
from treestill._tables.raw import Request
from treestill._tables.reading import infer_column, load, read_table
from treestill._tables.sources import open_table

_READING_KEYS = {"inputs", "levels", "encoding", "decimal", "sheet", "target", "weight", "exposure"}
_MOST_ROWS, _ROWS_WITH_GAPS = 100_000, 1000


@dataclass(frozen=True)
class Converted:
    """The bytes of an ONNX file, and what the file records of its `conversion`."""

    onnx: bytes
    conversion: Conversion


def convert(
    model: Any,
    data: Any,
    *,
    columns: list[str] | None = None,
    output_name: str = "prediction",
    offset: bool | None = None,
    limits: Limits | None = None,
    **config: Any,
) -> Converted:
    """Convert a file or object of LightGBM, XGBoost or CatBoost, or a scikit-learn model, and check it on `data`.

    `columns` names those of a model that was trained on an array. `offset` says whether XGBoost was trained with
    `base_margin`, which is asked if its file leaves a doubt. Other keywords are config keys, for reading the table.
    """
    source = Path(model) if isinstance(model, str | os.PathLike) else model
    if (library := library_of(source)) is None:
        raise ModelError(
            f"{source if isinstance(source, Path) else type(model).__name__} is no model that can be converted. Give "
            "a file that LightGBM, XGBoost or CatBoost wrote with save_model. A pickle is never opened: load it "
            "yourself, and pass the object to treestill.convert."
        )
    given = Config.parse(config)
    # Naming the scores' columns keeps them from an unnamed input. Whether they are right is not asked here.
    others = {"group_by": [*(given.group_by or ()), *(given.production_scores or ())]}
    reading = Config.parse(given.model_dump(include=_READING_KEYS) | others)
    limits = limits or Limits()
    asked = Asked(partial(_cells_of, data, reading, limits), columns, output_name, offset)
    faults = []
    try:
        for make in exports(source, asked):
            try:
                export = make()
                rows, gap = _check(export, data, reading, limits)
            except ModelError as error:
                faults.append(error)
                continue
            conversion = Conversion(
                library=LIBRARIES[library],
                original_sha256=hashlib.sha256(source.read_bytes()).hexdigest() if isinstance(source, Path) else None,
                rows_compared=rows,
                largest_gap=gap,
                notes=export.notes,
            )
            helper.set_model_props(export.model, {CONVERSION_KEY: conversion.model_dump_json()})
            return Converted(export.model.SerializeToString(), conversion)
    except TreestillError:
        raise
    except ImportError as error:
        cure = "Install Treestill's extra 'convert', as with: pip install 'treestill[convert]'"
        raise ConfigError(f"Converting this model needs {error.name}. {cure}") from None
    except Exception as error:  # Each library has errors of its own, and some add their native stack.
        cause = f"{type(error).__name__}: {str(error).partition('Stack trace')[0].strip():.300}"
        raise ModelError(f"{LIBRARIES[library]} could not read or run the model. {cause}") from error
    raise next((fault for fault in faults if fault.code == "export_differs"), faults[0])


def _cells_of(data: Any, config: Config, limits: Limits, names: list[str]) -> pd.DataFrame:
    """A column that the table lacks is blank. If the model needs it, the check says so."""
    raw = open_table(data, Request(names, config, limits))
    if not (found := match_names(names, raw.names, exported=True)):
        return pd.DataFrame(columns=names, dtype=float)
    columns = [infer_column(found[name], cells) for name, cells in load(raw, found).cells.items()]
    if isinstance(data, pd.DataFrame):  # Its text may look like numbers.
        texts = [str(name) for name in data if pd.api.types.infer_dtype(data[name].astype(object)) == "string"]
        columns = [column.model_copy(update={"type": "text"}) if column.name in texts else column for column in columns]
    cells = read_table(data, columns, config, limits).finite_rows()
    series = {name: pd.Series(cells[own], dtype=cells[own].dtype) for name, own in found.items()}
    return pd.DataFrame(series).reindex(columns=names)


def _check(export: Export, data: Any, config: Config, limits: Limits) -> tuple[int, float]:
    """Ask the export just as a distillation would. Return how many rows were compared, and the largest gap."""
    reading = {"outputs": [export.output], "reading": "labels" if export.is_label else "values"}
    black_box, table = connect_onnx(export.model, data, config.model_copy(update=reading), limits)
    with black_box:
        columns, signature, random = table.finite_rows(), black_box.signature, np.random.default_rng(0)
        count = len(next(iter(columns.values())))
        columns = take(columns, random.permutation(count)[:_MOST_ROWS])
        if export.takes_gaps:  # A request may have a gap where the table has none.
            columns = {name: np.concatenate([cells, _with_gaps(cells, random)]) for name, cells in columns.items()}
        given = black_box.predict(columns)
    if not (answered := np.asarray(np.isfinite(given).all(axis=1))).any():
        raise DataError("The export answers none of the table's rows, so it cannot be checked. Look for gaps.")
    columns, given = take(columns, answered), given[answered]
    expected = _original(export, signature, columns)
    if expected.shape != given.shape:
        raise ModelError(
            f"The export has {given.shape[1]} outputs, and its original {expected.shape[1]}.", "export_differs"
        )
    gap = float(np.abs(given - expected).max())
    differs = differing_rows(given, expected, partial(_original, export, signature), columns, signature, np.zeros(1))
    if differs.any():
        raise ModelError(
            f"The export differs from its original in {differs.sum():,} of {counted(len(given), 'row')}, by up to "
            f"{gap:.3g}. Score a table with the original, and distil that with the config key 'score_columns'.",
            "export_differs",
        )
    return len(given), gap


def _with_gaps(cells: Any, random: np.random.Generator) -> Any:
    some = cells[:_ROWS_WITH_GAPS].copy()
    some[random.random(len(some)) < 0.2] = None
    return some


def _original(export: Export, signature: Signature, columns: Columns) -> Floats:
    count = len(next(iter(columns.values())))
    cells = columns | {
        column.name: as_codes(columns[column.name], column.known_levels or ())
        for column in signature.columns
        if column.coded
    }
    fed = [name for value in export.model.graph.input for name in signature.inputs.get(value.name, [""])]
    answers = np.asarray(export.original([cells.get(name, np.zeros(count)) for name in fed])).reshape(count, -1)
    if export.is_label:
        return (answers.astype(type((signature.classes or [0])[0])) == signature.classes).astype(np.float64)
    is_second_class = answers.shape[1] == 1 and len(signature.output_names) == 2
    return np.hstack([1 - answers, answers] if is_second_class else [answers]).astype(np.float64)
