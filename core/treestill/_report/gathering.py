"""Parts the rows that are fitted to from those that are measured on, and sets aside those that would mislead both."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from treestill._base.arrays import Columns, Indices, Mask, take
from treestill._base.config import Config
from treestill._base.errors import DataError, ModelError
from treestill._base.limits import Limits
from treestill._base.wording import percent
from treestill._blackbox.signature import BlackBox
from treestill._report.copies import Repeats
from treestill._report.outliers import find_outliers, outliers_in_words
from treestill._report.rows import Rows, ask, check_answers, holdout_size, shuffled
from treestill._report.section_shapes import Outlier
from treestill._report.verdict import Finding, answer_findings
from treestill._report.version import RunningVersion
from treestill._tables.column import Table
from treestill._tables.misspellings import Spellcheck
from treestill._tables.reading import read_table
from treestill._tables.schema import describe_features

_MANY_COPIES = 0.05
_MOST_ROWS_SEEN_BEFORE = 0.1


@dataclass(frozen=True)
class Gathered:
    """The tree and the tolerance come from `train`. The proxy and the background come from `reference`."""

    train: Rows
    holdout: Rows
    reference: Rows  # `train`, and the table's other rows that are neither unanswered nor outliers
    non_finite: int
    copies: int
    outliers: list[Outlier]
    warnings: list[str]
    findings: list[Finding]
    asked: Rows  # the table's rows, usable or not


@dataclass(frozen=True)
class Parting:
    """Masks over shuffled rows. A row in neither is a further copy of a held-out one."""

    fitted: Mask
    measured: Mask
    copies: int


def part(table: Table, order: Indices, config: Config, *, copies_together: bool = True) -> Parting:
    """Hold out the first of the shuffled rows. A copy goes where its original does, unless told otherwise."""
    places, held = np.arange(len(order)), holdout_size(len(order), config)
    if not copies_together or not held:
        return Parting(places >= held, places < held, 0)
    # An original is the first in the table, not in the shuffle, where a row with many copies would come early.
    in_table = np.argsort(order)
    repeats, originals = Repeats.of(take(table.columns, order[in_table])), np.empty_like(places)
    originals[in_table] = in_table[repeats.originals]
    is_held, copies = originals < np.sort(originals)[held], int(repeats.is_copy.sum())
    # Counted again, a row would narrow every interval without telling anything new.
    measured = is_held & (originals == places) if copies > _MANY_COPIES * len(order) else is_held
    return Parting(~is_held, measured, copies)


def gather(
    black_box: BlackBox, table: Table, unseen: Table | None, config: Config, progress: Callable[[float], None]
) -> Gathered:
    """Shuffle, label and part the rows. `unseen` is the evaluation table."""
    is_regressor = black_box.signature.classes is None
    order, warnings = shuffled(table, config, "table")
    rows = ask(black_box, table, order, progress)
    warnings += check_answers(rows, "table")
    usable, outliers = _usable(rows, "table", is_regressor)
    findings, asked, lost = _outlier_findings(outliers), len(rows), int((~rows.is_answered()).sum())
    if unseen is None:
        parting = part(table, order, config)
        train, holdout, copies = (
            rows.take(parting.fitted & usable),
            rows.take(parting.measured & usable),
            parting.copies,
        )
        if copies > _MANY_COPIES * len(rows):
            warnings.append(
                f"{copies:,} of the table's {len(rows):,} rows are copies of others. A row and its copies are all "
                "fitted to or all held out, and a held-out row counts once."
            )
    else:
        _check_spelling(black_box, table, unseen)
        order, sampling = shuffled(unseen, config, "evaluation table")
        others = ask(black_box, unseen, order)
        warnings += [f"Evaluation table: {warning}" for warning in unseen.warnings if warning not in table.warnings]
        warnings += [*sampling, *check_answers(others, "evaluation table"), *copy_warnings(others, "evaluation table")]
        measured, far = _usable(others, "evaluation table", is_regressor)
        is_new, overlap = new_rows(Repeats.of(rows.columns), others.columns)
        train, holdout, copies, outliers = rows.take(usable), others.take(measured & is_new), 0, outliers + far
        findings += [*_outlier_findings(far), *overlap]
        asked, lost = asked + len(others), lost + int((~others.is_answered()).sum())
    if not train:
        raise ModelError("The model gave no finite output for any fitting row: lower holdout.", "non_finite_outputs")
    warnings += [finding.text for finding in findings]
    return Gathered(
        train,
        holdout,
        rows.take(usable),
        lost,
        copies,
        outliers,
        warnings,
        [*findings, *answer_findings(1 - lost / asked)],
        rows,
    )


def _check_spelling(black_box: BlackBox, table: Table, unseen: Table) -> None:
    columns = [column for column in black_box.signature.columns if column.type == "text"]
    features, _ = describe_features({column.name: table.columns[column.name] for column in columns})
    try:
        Spellcheck(columns, features).check_table(unseen)
    except DataError as error:
        raise DataError(f"Evaluation table: {error}") from None


def fitting_rows(version: RunningVersion, data: Any, limits: Limits, *, had_evaluation: bool) -> Repeats:
    """Find again which rows of `data`, the table that a version was distilled from, its tree was fitted to."""
    config = version.config.model_copy(update={"group_by": None, "target": None})
    table = read_table(data, version.black_box.signature.columns, config, limits)
    order, _ = shuffled(table, config, "table")
    if not had_evaluation:
        order = order[part(table, order, config, copies_together="copies" in version.report).fitted]
    return Repeats.of(take(table.columns, order))


def overlap_findings(fitted: Repeats | str | None, tested: Columns, rows: str) -> list[Finding]:
    """Tell of fitting rows among those that are to test a tree, or why they cannot be recognised."""
    if not isinstance(fitted, Repeats):
        return [Finding("good", fitted)] if fitted else []
    seen, beyond_chance = fitted.seen_in(tested)
    if not seen:
        return []
    share = percent(seen / len(next(iter(tested.values()))), in_prose=True)
    text = (
        f"{share} of {rows} are also fitting rows ({seen:,} of them), so the figures flatter the tree. "
        "Measure on rows that it was not fitted to."
    )
    return [Finding("unverified" if beyond_chance > _MOST_ROWS_SEEN_BEFORE else "good", text)]


def new_rows(fitted: Repeats, tested: Columns) -> tuple[Mask, list[Finding]]:
    """Choose the rows of an evaluation table that test a tree. One that is much like the table is no test at all."""
    (seen, beyond_chance), is_new = fitted.seen_in(tested), ~fitted.holds(tested)
    if not seen:
        return np.ones_like(is_new), []
    if beyond_chance <= _MOST_ROWS_SEEN_BEFORE:
        return is_new, [Finding("good", f"{seen:,} fitting rows are in the evaluation table, and count in no figure.")]
    text = (
        f"{percent(seen / len(is_new), in_prose=True)} of the evaluation table's rows are also fitting rows "
        f"({seen:,} of them), so nothing was measured on it. Give rows that the tree was not fitted to."
    )
    return np.zeros_like(is_new), [Finding("unverified", text)]


def copy_warnings(rows: Rows, table: str) -> list[str]:
    """Rows that were sent to be measured are all measured, but their copies are no further evidence."""
    copies = int(Repeats.of(rows.columns).is_copy.sum())
    if copies <= _MANY_COPIES * len(rows):
        return []
    return [
        f"{copies:,} of the {table}'s {len(rows):,} rows are copies of others, which makes the intervals too narrow. "
        "Send each row once."
    ]


def _usable(rows: Rows, table: str, is_regressor: bool) -> tuple[Mask, list[Outlier]]:
    usable = rows.is_answered()
    far, outliers = find_outliers(rows.answered(), table, is_regressor)
    usable[np.flatnonzero(usable)[far]] = False
    return usable, outliers


def _outlier_findings(outliers: list[Outlier]) -> list[Finding]:
    """A wild cell is a fault of the table. A wild answer to ordinary cells is the model's own, and goes unexplained."""
    if not outliers:
        return []
    text = (
        f"{outliers_in_words(outliers)} Such a row is left out of the fit and of every figure. "
        "If it holds a placeholder, correct it or leave the cell empty."
    )
    return [Finding("good" if all(outlier["column"] is not None for outlier in outliers) else "fair", text)]
