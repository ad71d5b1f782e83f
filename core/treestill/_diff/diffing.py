"""Two versions on the same rows: what changed in the black box, and apart from that in the tree."""

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treestill._base.arrays import Columns
from treestill._base.config import Config
from treestill._base.errors import DataError
from treestill._base.limits import Limits
from treestill._base.wording import listed
from treestill._blackbox.scored_box import read_with_answers
from treestill._diff.black_box import black_box_change, reliance_change
from treestill._diff.reasons import Attributing, reasons_change
from treestill._diff.shapes import AccuracyChange, Diff
from treestill._diff.shifts import Versions, output_order
from treestill._diff.summary import summary_of
from treestill._diff.tree import tree_change
from treestill._report.accuracy import accuracy
from treestill._report.copies import Repeats, row_keys
from treestill._report.gathering import new_rows, overlap_findings, part
from treestill._report.rows import Rows, Scored, Stream, ask, check_answers, shuffled
from treestill._report.version import RunningVersion
from treestill._tables.column import Table
from treestill._tables.names import match_names
from treestill._tables.reading import read_table

_LEAST_SHARE_KNOWN = 0.5
_SIDES = ("Earlier version", "Later version")
_CANNOT_BE_ASKED = "What the black boxes rely on was not compared, since a version with no model file cannot be asked."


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


def diff(
    before: RunningVersion,
    after: RunningVersion,
    data: Any,
    limits: Limits,
    *,
    held_out: bool = False,
    owner: RunningVersion | None = None,
    attributing: tuple[Attributing, Attributing] | None = None,
    with_reasons: bool = True,
) -> Diff:
    """Compare two versions on the rows of `data`, which is read as `owner` read its own. By default that is `after`.

    With `held_out`, `data` is the table that `owner` was distilled from, and only the rows that it held out count.
    With `attributing`, reliance uses the models' own trees, and unless `with_reasons` is off, reasons are compared too.
    """
    versions, owner = (before, after), owner or after
    rows, warnings = _same_rows(versions, owner, data, limits, held_out)
    scored = Scored.by(before.tree, rows[0]), Scored.by(after.tree, rows[1])
    old, new = (
        version.yardstick.measure_whole(side.rows.outputs, side.outputs, Stream.BOOTSTRAP.of(after.config.seed))
        for version, side in zip(versions, scored, strict=True)
    )
    order = output_order(before.tree, after.tree)
    if isinstance(order, str):
        model, tree = None, tree_change(versions, scored, None)
        unavailable = dict.fromkeys(("black_box", "outputs"), order)
    else:
        model, tree = black_box_change(versions, rows, order), tree_change(versions, scored, order)
        unavailable = {} if after.tree.classes else dict.fromkeys(("flipped", "flips"), "A regressor has no labels.")
    if not (before.tree.classes and after.tree.classes):
        unavailable |= dict.fromkeys(("flipped_before", "flipped_after"), "A regressor has no labels.")
    reasons = None
    if attributing and with_reasons:
        reasons = order if isinstance(order, str) else reasons_change(versions, attributing, rows, order)
    can_be_asked = before.can_be_asked and after.can_be_asked
    reliance = reliance_change(versions, rows, [own.attributor for own in attributing or ()]) if can_be_asked else []
    against_truth = _accuracy_change(versions, scored, owner.config)
    parts = {"reasons": reasons, "accuracy": against_truth}
    unavailable |= {name: why for name, why in parts.items() if isinstance(why, str)}
    found: Diff = {
        "n": len(rows[1]),
        "summary": [],
        "black_box": model,
        "reliance": reliance,
        "reliance_shift": sum(abs(entry["change"]) for entry in reliance) / 2,
        "tree": tree,
        "fidelity": {"before": old, "after": new},
        "accuracy": None if isinstance(against_truth, str) else against_truth,
        "warnings": warnings,
        "unavailable": unavailable,
    }
    if reasons:
        found["reasons"] = None if isinstance(reasons, str) else reasons
    if not can_be_asked:
        del found["reliance"], found["reliance_shift"]
        unavailable |= dict.fromkeys(("reliance", "reliance_shift", "features"), _CANNOT_BE_ASKED)
    return found | {"summary": [*summary_of(found, before.tree, after.tree)]}


def _same_rows(
    versions: Versions, owner: RunningVersion, data: Any, limits: Limits, held_out: bool
) -> tuple[tuple[Rows, Rows], list[str]]:
    """Each version reads the table by its own columns and types; only rows that both can answer are kept."""
    config = owner.config.model_copy(update={"group_by": None})
    old_columns, new_columns = (version.black_box.signature.columns for version in versions)
    table = read_as(versions[1], owner, data, config, limits)
    is_shared = old_columns == new_columns and all(version.can_be_asked for version in versions)
    old_table = table if is_shared else read_as(versions[0], owner, data, config, limits)
    order, warnings = shuffled(table, config, "table")
    if held_out:
        own_table = table if owner is versions[1] else old_table
        if (held := part(own_table, order, config, copies_together="copies" in owner.report).measured).any():
            order = order[held]
        else:
            warnings.append("No rows of this table were held out, so these are fitting rows, which flatter a tree.")
    old, new = ask(versions[0].black_box, old_table, order), ask(versions[1].black_box, table, order)
    for side, version, rows in zip(_SIDES, versions, (old, new), strict=True):
        seen = [finding.text for finding in overlap_findings(version.fitted, rows.columns, "these rows")]
        lost = check_answers(rows, "table") if version.can_be_asked else _unscored(rows)
        warnings += [f"{side}: {warning}" for warning in [*lost, *seen]]
    both = old.is_answered() & new.is_answered()
    if not both.any():
        raise DataError("There is no row that both versions' models can answer, so they cannot be compared.")
    # The rows that the owner's report leaves out are left out here too.
    own_name = "table" if held_out else "evaluation table"
    far = np.isin(
        new.numbers, [entry["row"] for entry in owner.report.get("outliers", ()) if entry["table"] == own_name]
    )
    if not held_out and isinstance(owner.fitted, Repeats):
        own = (new if owner is versions[1] else old).columns
        is_new = new_rows(owner.fitted, own)[0]
        far |= ~is_new & is_new.any()
    both &= ~far if (both & ~far).any() else True
    return (old.take(both), new.take(both)), list(dict.fromkeys([*table.warnings, *old_table.warnings, *warnings]))


def _unscored(rows: Rows) -> list[str]:
    count = int((~rows.is_answered()).sum())
    return [f"Its scores for {count:,} of the {len(rows):,} rows are not known; they were left out."] if count else []


def _accuracy_change(versions: Versions, scored: tuple[Scored, Scored], config: Config) -> AccuracyChange | str:
    old, new = (
        accuracy(config, version.tree, side, version.black_box.signature, with_segments=False)
        for version, side in zip(versions, scored, strict=True)
    )
    if isinstance(new, str):
        return new
    return old if isinstance(old, str) else {"before": old, "after": new}
