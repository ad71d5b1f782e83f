"""The scores in a table: what they mean, whether they can be right, and the answers that they stand for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from treestill._base.arrays import Columns, Floats, Mask, Value
from treestill._base.config import Config, Reading
from treestill._base.errors import ConfigError, DataError, proposing
from treestill._base.wording import counted, listed, pasteable, quoted, telling
from treestill._blackbox.answers import ROUNDING, AnswerReader
from treestill._blackbox.description import Classes
from treestill._blackbox.meaning import Meaning
from treestill._blackbox.signature import Signature
from treestill._tables.column import Column, Table

# As for a production score: probabilities are often logged to two decimals.
_SUM_WITHIN = 0.02 + 1e-9
_MOST_LABELS = 200
_OF_ONE_COLUMN: tuple[Reading, ...] = ("labels", "positive_probability", "positive_logit")
_OF_SEVERAL: tuple[Reading, ...] = ("probabilities", "logits")


def score_columns_as(names: Sequence[str], reading: Reading | None) -> list[Column]:
    return [Column(name=name, type="text" if reading == "labels" else "float") for name in names]


def meaning_of_scores(table: Table, names: list[str], config: Config) -> Meaning:
    """Take the config's word. Failing that, columns that add up to 1 are probabilities, and any others values."""
    if (reading := config.reading) is not None:
        if reading in (_OF_SEVERAL if len(names) == 1 else _OF_ONE_COLUMN):
            wanted = "one score column for each class" if len(names) == 1 else "one score column"
            raise ConfigError(f"Config key 'reading': '{reading}' needs {wanted}, and there are {len(names)}.")
        return Meaning(names, reading)
    values = _matrix(table.extra, names)
    in_range = not _is_out_of_range(values).any()
    if len(names) == 1:
        if config.classes or "cutoff" in config.model_fields_set:
            return Meaning(names, "positive_probability")
        doubt = (
            f"Nothing says what {quoted(names[0])} means, so it is assumed to hold regression values. If it is the "
            f"probability of the second of two classes, name them, as in the config {pasteable(classes=['NO', 'YES'])}"
        )
        return Meaning(names, "values", [doubt] if in_range else [])
    if config.classes or in_range or (np.abs(values.sum(axis=1) - 1) <= _SUM_WITHIN).mean() > 0.5:
        return Meaning(names, "probabilities")
    doubt = (
        f"{listed(names)} are not probabilities, so they are assumed to hold regression values. If they are class "
        f"logits, set the config {pasteable(reading='logits')} If they are percentages, divide them by 100."
    )
    return Meaning(names, "values", [doubt])


def check_scores(table: Table, names: Sequence[str], reading: Reading, classes: Classes | None = None) -> None:
    """Raise `DataError` for the first row whose scores cannot be read this way. `classes` are the known labels."""

    def refuse(is_bad: Mask, place: str, complaint: str, cure: str, *configs: dict[str, Any]) -> None:
        is_bad = is_bad if table.infinite is None else is_bad & ~table.infinite
        if is_bad.any():
            others = f" So it is in {counted(int(is_bad.sum()) - 1, 'other row')}." if is_bad.sum() > 1 else ""
            row = table.row_numbers[int(is_bad.argmax())]
            raise DataError(f"In row {row}, {place}: {complaint}.{others} {cure}", **proposing(*configs))

    as_values = {"reading": "values", "classes": None}
    for name in names:
        cells, place = table.extra[name], f"column {quoted(name)}"
        refuse(pd.isna(cells), place, "the score is blank", "Remove the rows that the model did not score.")
        if reading == "labels" and classes:
            unknown = ~pd.Series(cells).isin([*map(str, classes)]).to_numpy()
            cell = telling(quoted(cells[unknown.argmax()]))
            refuse(
                unknown,
                place,
                f"{cell} is no class",
                telling(f"They are {listed(classes)}.", "Use the version's classes."),
            )
        elif reading == "labels" and len(set(cells)) > _MOST_LABELS:
            raise ConfigError(f"Config key 'reading': {place} has over {_MOST_LABELS} values, too many for labels.")
        elif reading in ("probabilities", "positive_probability"):
            outside = _is_out_of_range(cells)
            cure = "Divide percentages by 100. Read points or amounts as values, without classes."
            cell = telling(f"{cells[outside.argmax()]:.6g}")
            refuse(outside, place, f"{cell} is not a probability from 0 to 1", cure, as_values)
    if reading == "probabilities":
        sums = _matrix(table.extra, names).sum(axis=1)
        off = np.abs(sums - 1) > _SUM_WITHIN
        cure = "Name a column for every class, or read separate outputs as values."
        refuse(
            off,
            f"columns {listed(names)}",
            f"the probabilities add up to {sums[off.argmax()]:.4g}, not 1",
            cure,
            as_values,
        )


def answers_in(extra: Columns, signature: Signature) -> Floats:
    """Return the (rows, outputs) answers that checked scores stand for, as a model's `predict` would."""
    answers = AnswerReader(signature).read({name: extra[name][:, None] for name in signature.score_columns})
    return answers / answers.sum(axis=1, keepdims=True) if signature.reading == "probabilities" else answers


def as_production_scores(rows: Sequence[Sequence[Value]], signature: Signature) -> list[list[float]]:
    """Return what each row's cells in the score columns stand for. Those that can stand for nothing give NaN."""
    if not rows:
        return []
    cells = np.array(rows, dtype=object if signature.reading == "labels" else np.float64)
    answers = AnswerReader(signature).read(dict(zip(signature.score_columns, cells.T[:, :, None], strict=True)))
    return list(answers.tolist())


def _matrix(extra: Columns, names: Sequence[str]) -> Floats:
    return np.column_stack([extra[name] for name in names])


def _is_out_of_range(values: Floats) -> Mask:
    return (values < -ROUNDING) | (values > 1 + ROUNDING)
