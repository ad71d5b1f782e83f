"""Reads a table into the columns and types that a model needs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treestill._base.arrays import Columns
from treestill._base.config import Config
from treestill._base.errors import ConfigError, DataError
from treestill._base.limits import Limits
from treestill._base.wording import counted, listed, quoted
from treestill._tables.cells import CellReader, distinct_cells
from treestill._tables.chunk import gaps_in
from treestill._tables.column import Column, Table
from treestill._tables.levels import Levels, missing_warning, number_level
from treestill._tables.names import absent_columns, match_names
from treestill._tables.numbers import Notation, NumberCells
from treestill._tables.raw import Body, Cells, RawTable, Request
from treestill._tables.sources import open_table


def read_table(source: Any, columns: Sequence[Column], config: Config, limits: Limits) -> Table:
    """Read a path, data frame, array or list of records for a model whose columns are known."""
    names = [column.name for column in columns]
    levels = {level for column in columns for level in column.known_levels or ()}
    raw = open_table(source, Request(names, config, limits, levels=levels))
    found, warnings = find_features(raw, names)
    extra = match_names(_extra_names(config), raw.names)
    warnings += [
        f"The table has no column {quoted(name)}, so the figures that need it are left out."
        for name in _extra_names(config)
        if name not in extra
    ]
    table = convert(raw, load(raw, found | extra), columns, list(extra), config)
    return replace(table, warnings=warnings + table.warnings)


def find_features(raw: RawTable, names: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Return the table's name for each feature, and warnings about what that assumed."""
    warnings = []
    found = match_names(names, raw.names, exported=True)
    if raw.headerless and len(found) < len(names) == len(raw.names):
        if len(names) > 1 and not raw.is_array:
            raise DataError(f"The table has no header to say which column is which. Add one, with {listed(names)}.")
        found = dict(zip(names, raw.names, strict=True))
        warnings.append(f"The table has no header, so its columns were taken to be {listed(names)}, in that order.")
    elif respelled := [f"{quoted(own)} as {quoted(name)}" for name, own in found.items() if own != name]:
        warnings.append(f"Some columns were read under another name: {', '.join(respelled[:30])}.")
    if absent := [name for name in names if name not in found]:
        raise DataError(f"{absent_columns(absent, raw.names, found.values())} Add or rename what the model needs.")
    return found, warnings


def _extra_names(config: Config) -> list[str]:
    return list(dict.fromkeys([*(config.group_by or []), *config.outcome_columns]))


def find_named(key: str, names: Sequence[str], raw: RawTable) -> list[str]:
    """Return the table's own names for the columns that a config key lists."""
    found = match_names(dict.fromkeys(names), raw.names)
    if absent := [name for name in names if name not in found]:
        raise ConfigError(f"Config key '{key}': {absent_columns(absent, raw.names, found.values())}")
    return [found[name] for name in names]


def find_extra_columns(raw: RawTable, config: Config) -> dict[str, str]:
    """Return the table's name for each column that the config names beside the features. It must have them all."""
    keys = dict.fromkeys(config.group_by or (), "group_by")
    keys |= {name: key for key in ("weight", "exposure", "target") if (name := getattr(config, key)) is not None}
    keys |= dict.fromkeys(config.production_scores or (), "production_scores")
    found = match_names(keys, raw.names)
    for name, key in keys.items():
        if name not in found:
            raise ConfigError(f"Config key '{key}': {absent_columns([name], raw.names, ())}")
    return found


def load(raw: RawTable, found: Mapping[str, str]) -> Body:
    """Load the table's columns `found.values()`, under the names `found.keys()`."""
    body = raw.load(list(dict.fromkeys(found.values())))
    return replace(body, cells={name: body.cells[own] for name, own in found.items()})


def convert(raw: RawTable, body: Body, columns: Sequence[Column], extra: Sequence[str], config: Config) -> Table:
    notation = Notation(config.decimal, raw.semicolons)
    notation.learn(body, [column.name for column in columns if column.type != "text"])
    reader = CellReader(body, notation, padded=raw.padded)
    typed: Columns = {column.name: reader.read(column) for column in columns}
    warnings = [*body.warnings, *(warning for column in columns for warning in _warnings(column, typed[column.name]))]
    infinite = np.zeros(len(body.row_numbers), dtype=bool)
    for name in (column.name for column in columns if column.is_number):
        if (found := np.isinf(typed[name])).any():
            typed[name] = np.where(found, np.nan, typed[name])
            infinite |= found
            warnings.append(
                f"Column {quoted(name)} is infinite in {counted(int(found.sum()), 'row')}, first in row "
                f"{body.row_numbers[int(found.argmax())]}. A tree takes only finite numbers, so such rows are left "
                "out. To have them explained, cap the column before the model."
            )
    others = {name: typed[name] if name in typed else _read_extra(raw, body, name, config) for name in extra}
    return Table(typed, others, warnings, body.row_numbers, infinite if infinite.any() else None)


def infer_column(name: str, cells: Cells) -> Column:
    """Choose a type where no model says which: numbers if every cell is one, and otherwise text."""
    parsed = NumberCells(cells)
    if parsed.booleans.any():
        is_typed = all(isinstance(value, bool | np.bool_ | None) for value in distinct_cells(cells)[1].tolist())
        return Column(name=name, type="boolean" if is_typed else "text")
    is_text = parsed.text is not None and (parsed.words().any() or parsed.matching("^0[0-9]+$").any())
    return Column(name=name, type="text" if is_text else "float")


def _read_extra(raw: RawTable, body: Body, name: str, config: Config) -> Any:
    column = infer_column(name, body.cells[name])
    if np.isinf(NumberCells(body.cells[name]).numbers).any():  # The model does not read it, so it costs no rows.
        column = Column(name=name, type="text")
    return convert(raw, body, [column], [], config).columns[name]


def _warnings(column: Column, values: Any) -> list[str]:
    missing = gaps_in(values)
    warnings = []
    if missing.any() and not column.accepts_missing:
        warnings.append(missing_warning(column, int(missing.sum())))
    elif missing.all() and len(values) > 1:
        warnings.append(f"Column {quoted(column.name)} is empty in every row.")
    if column.known_levels:
        levels = Levels(column)
        counts = Counter(values[~missing].tolist())
        spelled = {value if isinstance(value, str) else number_level(value): count for value, count in counts.items()}
        if unknown := {level: count for level, count in spelled.items() if levels.is_unknown(level)}:
            warnings.append(levels.unknown_warning(unknown))
    return warnings
