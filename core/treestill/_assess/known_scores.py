"""For a diff: the answers of a version that has no model file, to the rows of another version's table."""

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treestill._assess.copies import row_keys
from treestill._assess.version import RunningVersion
from treestill._base.arrays import Columns
from treestill._base.config import Config
from treestill._base.errors import DataError
from treestill._base.limits import Limits
from treestill._base.wording import listed
from treestill._inputs.blackbox.scored_box import read_with_answers
from treestill._inputs.tables.column import Table
from treestill._inputs.tables.names import match_names
from treestill._inputs.tables.reading import read_table

_LEAST_SHARE_KNOWN = 0.5


def read_as(version: RunningVersion, owner: RunningVersion, data: Any, config: Config, limits: Limits) -> Table:
    """Read `owner`'s table as `version` needs it. A score that is not known is missing.

    A column that holds the owner's scores is never taken for the other's, or no two versions would ever differ.
    """
    signature = version.black_box.signature
    names = signature.score_columns
    if version is owner or not names:
        return read_with_answers(data, signature, config, limits)
    table = read_table(data, signature.columns, config, limits)
    found = _from_own_tables(version, table, limits)
    known = 0 if found is None else int(pd.notna(found[names[0]]).sum())
    if known < len(table.row_numbers) and not match_names(names, owner.black_box.signature.score_columns):
        with contextlib.suppress(DataError):
            table = read_with_answers(data, signature, config, limits)
            taken = f"One version has no model file, so {listed(names)} in this table was taken to hold its scores."
            return replace(table, warnings=[*table.warnings, taken])
    # A few rows that two tables share by chance must not pass a gate for all the rest.
    if found is None or known < _LEAST_SHARE_KNOWN * len(table.row_numbers):
        raise DataError(
            "One of the two versions has no model file, and its scores for most of the other's rows are not known. "
            f"To compare them, distil both from the same rows, or keep its scores in the other's table as "
            f"{listed(names)}, with any new scores under another name.",
            "no_model_file",
        )
    return replace(table, extra=table.extra | found)


def _from_own_tables(version: RunningVersion, table: Table, limits: Limits) -> Columns | None:
    """Look each row up in the tables that the version was made from."""
    signature, config = version.black_box.signature, version.config.model_copy(update={"group_by": None})
    own = [read_with_answers(source, signature, config, limits) for source in version.scored_tables]
    if not own:
        return None
    keys = np.concatenate([row_keys(each.columns) for each in own])
    places = _numbered(keys).get_indexer(_numbered(row_keys(table.columns)))
    scores = {name: np.concatenate([each.extra[name] for each in own]) for name in signature.score_columns}
    return {name: np.where(places < 0, np.nan, cells[places]) for name, cells in scores.items()}


def _numbered(keys: Any) -> pd.MultiIndex:
    """Rows that look alike may have different scores, so the second such row is paired with the second."""
    return pd.MultiIndex.from_arrays([keys, pd.Series(keys).groupby(keys).cumcount()])
