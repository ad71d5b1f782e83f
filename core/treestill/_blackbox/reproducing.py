"""Whether a model gives the answers that it should: its original's, or those that production logged."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from treestill._base.arrays import Columns, Floats, Mask, take
from treestill._base.config import Config
from treestill._base.errors import ConfigError, DataError, ModelError
from treestill._base.wording import counted, listed, pasteable, quoted
from treestill._blackbox.answers import spell_labels
from treestill._blackbox.description import Description
from treestill._blackbox.process import ModelSource
from treestill._blackbox.signature import BlackBox, Signature
from treestill._tables.column import Table
from treestill._tables.misspellings import Spellcheck

_OF_THE_VALUE, _OF_THE_SPREAD = 2e-5, 1e-4  # What float32 loses in a sum of thousands of trees.
_NUDGES, _MOST_ON_THRESHOLDS = 32, 0.01
_COARSEST_PROBABILITY, _COARSEST_SHARE_OF_SPREAD = 0.005, 0.1


def differing_rows(
    fixed: Floats, given: Floats, ask: Callable[[Columns], Floats], rows: Columns, signature: Signature, slack: Floats
) -> Mask:
    """Where `given`, which `ask` answered to `rows`, is further from `fixed` than `slack` and float32's rounding.

    A few rows may lie on a threshold, and be rounded to its other side. They pass if a nudge of that size mends them.
    """
    allowed = slack + _OF_THE_VALUE * np.abs(fixed) + _OF_THE_SPREAD * fixed.std(axis=0)
    differs, random = ~(np.abs(given - fixed) <= allowed).all(axis=1), np.random.default_rng(0)
    smooth = [column.name for column in signature.columns if column.type == "float" and not column.known_levels]
    for _ in range(_NUDGES):
        if not 0 < differs.mean() <= _MOST_ON_THRESHOLDS:
            break
        nudged = take(rows, differs)
        for name in smooth:
            reach = 2 * np.finfo(np.float32).eps * (np.abs(nudged[name]) + np.nan_to_num(np.abs(rows[name])).mean())
            nudged[name] = nudged[name] + reach * random.uniform(-1, 1, len(reach))
        differs[differs] = ~(np.abs(ask(nudged) - fixed[differs]) <= allowed[differs]).all(axis=1)
    return np.asarray(differs)


def check_export(description: Description, model: ModelSource, signature: Signature, config: Config) -> list[str]:
    """Stop at a file that its exporter broke, unless it is the one in use. Return the warnings if so."""
    faults = description["export_faults"] + (description["score_faults"] if signature.reading != "labels" else [])
    if faults and not config.production_scores:
        sha256 = hashlib.sha256(model if isinstance(model, bytes) else Path(model).read_bytes()).hexdigest()
        if config.confirmed_export != sha256:  # A plain yes would pass to the next file with a base's config.
            choice = {"confirmed_export": sha256}
            raise ConfigError(
                f"{' '.join(faults)} Convert the original with 'treestill convert'.",
                "needs_hint",
                cure="If production runs this very file, name a column of its scores under the config key "
                f"'production_scores', or confirm it with the config {pasteable(**choice)}",
                choices=[choice],
            )
    return [f"{fault} The tree and the explanations are of the ONNX file, as the one in use." for fault in faults]


def check_production_scores(black_box: BlackBox, table: Table, names: list[str]) -> None:
    """Fail unless the model gives each row the scores in these columns. A row may have none."""
    signature, given = black_box.signature, black_box.predict(table.columns)
    logged = _logged(table, names, signature)
    scored = np.asarray(np.isfinite(logged).all(axis=1) & np.isfinite(given).all(axis=1))
    scored &= True if table.infinite is None else ~table.infinite
    if not scored.any():
        raise DataError(f"No row that the model can take has a production score in {listed(names)}.")
    logged, given = logged[scored], given[scored, -logged.shape[1] :]
    decimals = next((places for places in range(8) if np.allclose(logged.round(places), logged, 1e-7, 0)), 8)
    coarsest = np.array(_COARSEST_PROBABILITY) if signature.classes else _COARSEST_SHARE_OF_SPREAD * given.std(axis=0)

    def ask(rows: Columns) -> Floats:
        return black_box.predict(rows)[:, -logged.shape[1] :]

    slack = np.minimum(0.5 * 10.0**-decimals, coarsest)
    differs = differing_rows(logged, given, ask, take(table.columns, scored), signature, slack)
    if differs.any():
        first = table.row_numbers[int(np.flatnonzero(scored)[differs.argmax()])]
        raise ModelError(
            f"The model does not reproduce {listed(names)} in {differs.sum():,} of {counted(len(given), 'row')}, "
            f"first in row {first}, and is off by up to {np.abs(given - logged).max():.3g}. So it is not the model in "
            "use, or is fed otherwise. Convert the original with 'treestill convert', and check the table's columns.",
            "scores_not_reproduced",
        )


def check_spelling(signature: Signature, table: Table, scores: list[str]) -> None:
    """Refuse a misspelt level, unless a row with it has a production score, which the model has reproduced.

    Once among the reference rows, it would be a known level, and so pass in every request too. An encoder that
    refuses unknown levels misreads none.
    """
    found = Spellcheck([column for column in signature.columns if column.accepts_unknown], []).of_rows(table.columns)
    scored = {*np.flatnonzero(~np.isnan(_logged(table, scores, signature)).any(axis=1))} if found and scores else set()
    seen = {each for row, own in found.items() if row in scored for each in own}
    if rows := [row for row, own in found.items() if not seen.issuperset(own)]:
        first = next(each for each in found[rows[0]] if each not in seen)
        others = f" There are misspelt levels in {counted(len(rows) - 1, 'other row')}." if rows[1:] else ""
        raise DataError(
            f"In row {table.row_numbers[rows[0]]}, column {quoted(first.column)}: {first}{others} If production is "
            "given this very text, name a column of its scores under the config key 'production_scores'.",
            "needs_hint",
        )


def _logged(table: Table, names: list[str], signature: Signature) -> Floats:
    columns, width = [table.extra[name] for name in names], len(signature.output_names)
    if signature.reading == "labels" and len(columns) == 1:
        labels = spell_labels(columns[0])
        classes = [*map(str, signature.classes or ())]
        return np.array([[np.nan if label is None else label == each for each in classes] for label in labels], float)
    if len(names) not in (width, 1 if signature.task == "binary" else width) or any(c.dtype == object for c in columns):
        raise ConfigError(
            f"Config key 'production_scores' must name a column of numbers for each of {listed(signature.output_names)}"
            ", in that order. Of two classes, the second's is enough."
        )
    return np.column_stack(columns).astype(np.float64)
