"""A black box that is known only by the scores in a table. Nothing can be asked of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treestill._base.arrays import Columns, Floats
from treestill._base.config import Config
from treestill._base.errors import NO_MODEL_FILE, ConfigError, DataError, ModelError, proposing
from treestill._base.limits import Limits
from treestill._base.wording import listed, pasteable
from treestill._blackbox.evidence import Evidence
from treestill._blackbox.mapping import possible_features
from treestill._blackbox.scores import check_scores, meaning_of_scores, score_columns_as
from treestill._blackbox.signature import BlackBox, Signature
from treestill._blackbox.signing import sign
from treestill._tables.column import Table
from treestill._tables.names import match_names
from treestill._tables.raw import Request
from treestill._tables.reading import convert, find_extra_columns, find_named, infer_column, load, read_table
from treestill._tables.schema import describe_features
from treestill._tables.sources import open_table

_INPUT = "input"
_LEAST_ROWS_TO_SUSPECT, _LEAST_ROWS_PER_BAND = 50, 10
_SAME_RANKS = 0.999
_MOST_ROWS_TESTED, _MOST_SCORES_TESTED = 5000, 3
_LEAST_GAIN = 0.1  # A column that only moves with a feature helps a little too.


class ScoredBox(BlackBox):
    def __init__(self, signature: Signature) -> None:
        self.signature = signature

    def predict(self, columns: Columns) -> Floats:
        raise ModelError(NO_MODEL_FILE, "no_model_file")

    def close(self) -> None:
        """Nothing is open."""


def connect_scores(data: Any, config: Config, limits: Limits) -> tuple[BlackBox, Table]:
    """The table's `extra` holds its scores."""
    given = [name for names in (config.inputs or {}).values() for name in names]
    raw = open_table(data, Request([*given, *(config.score_columns or ())], config, limits))
    scores = find_named("score_columns", config.score_columns or [], raw)
    if config.outputs not in (None, config.score_columns, scores):
        raise ConfigError("Config key 'outputs' chooses among a model file's outputs. Use score_columns alone.")
    extra = find_extra_columns(raw, config)
    names = list(dict.fromkeys(find_named("inputs", given, raw)))
    for key, named in (("inputs", names), ("target", [extra.get(config.target or "")]), ("group_by", extra.values())):
        if both := [name for name in scores if name in named]:
            raise ConfigError(f"Config key '{key}' names {listed(both)}, which holds the model's scores. Remove it.")
    names = names or [name for name in possible_features(raw) if name not in (*scores, extra.get(config.target or ""))]
    body = load(raw, {name: name for name in [*names, *scores]} | extra)
    columns = [infer_column(name, body.cells[name]) for name in names]
    table = convert(raw, body, [*columns, *score_columns_as(scores, config.reading)], list(extra), config)
    table = _with_scores_apart(table, scores)
    meaning = meaning_of_scores(table, scores, config)
    check_scores(table, scores, meaning.reading)

    unusable = [] if given else _identifiers(table.columns, config)
    usable = {name: cells for name, cells in table.columns.items() if name not in unusable}
    beside = [extra[name] for name in (*(config.group_by or ()), config.weight, config.exposure) if name]
    groups = [] if given else [name for name in usable if name in beside]
    unread = _unread(groups, usable, [table.extra[name] for name in scores], config)
    columns = [column for column in columns if column.name not in (*unusable, *unread)]
    if not columns:
        raise DataError(f"The table has no features beside {listed(scores)}. Add the columns that the model was given.")
    table = replace(table, columns={column.name: table.columns[column.name] for column in columns})
    if not given:
        _refuse_restated_scores(table, scores)
    evidence = Evidence(
        {name: table.extra[name][:, None] for name in scores}, column_names=scores if scores[1:] else None
    )
    signature, guesses = sign(columns, {_INPUT: list(table.columns)}, raw.names, table, evidence, meaning, config)
    warnings = [*table.warnings, *guesses, *([] if given else [_guessed_inputs(table, unusable)])]
    facts = {"score_columns": scores, "unused_inputs": {name: [name] for name in unread}}
    return ScoredBox(signature.model_copy(update=facts)), replace(table, warnings=warnings)


def read_with_answers(source: Any, signature: Signature, config: Config, limits: Limits) -> Table:
    """Read all that it takes to get a black box's answers: its columns and, if it has no file, its scores."""
    scores = signature.score_columns
    table = read_table(source, [*signature.columns, *score_columns_as(scores, signature.reading)], config, limits)
    if scores:
        table = _with_scores_apart(table, scores)
        check_scores(table, scores, signature.reading, signature.model_classes)
    return table


def _with_scores_apart(table: Table, scores: Sequence[str]) -> Table:
    features = {name: cells for name, cells in table.columns.items() if name not in scores}
    return replace(table, columns=features, extra=table.extra | {name: table.columns[name] for name in scores})


def _identifiers(columns: Columns, config: Config) -> list[str]:
    """A tree cannot follow them, so no request should have to send them."""
    declared = match_names(dict.fromkeys(config.categorical or ()), list(columns)).values()
    texts = {name: cells for name, cells in columns.items() if cells.dtype == object and name not in declared}
    return [feature["name"] for feature in describe_features(texts)[0] if feature.get("opaque")]


def _unread(groups: Sequence[str], columns: Columns, scores: Sequence[Any], config: Config) -> list[str]:
    """A column for `group_by`, such as sex, is no feature unless the scores depend on it, given all the others."""
    if not groups or len(groups) == len(columns):
        return []
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.model_selection import cross_val_predict

    rows = np.random.default_rng(config.seed).permutation(len(scores[0]))[:_MOST_ROWS_TESTED]
    if len(rows) < _LEAST_ROWS_TO_SUSPECT:
        return list(groups)
    numbers = pd.DataFrame({name: _as_numbers(cells[rows]) for name, cells in columns.items()})
    targets = [_as_numbers(cells[rows]) for cells in scores[:_MOST_SCORES_TESTED]]

    def errors(table: pd.DataFrame) -> Floats:
        model = HistGradientBoostingRegressor(learning_rate=0.2, max_leaf_nodes=8, min_samples_leaf=5, random_state=0)
        return np.sum([(cross_val_predict(model, table.to_numpy(), own, cv=3) - own) ** 2 for own in targets], axis=0)

    unread: list[str] = []
    best = errors(numbers)
    for name in groups:  # One at a time, since two columns may say the same.
        without = errors(numbers.drop(columns=[*unread, name]))
        gains = without - best
        if gains.mean() <= max(_LEAST_GAIN * best.mean(), 3 * gains.std() / np.sqrt(len(rows))):
            unread, best = [*unread, name], without
    return unread


def _as_numbers(cells: Any) -> Floats:
    numbers = pd.factorize(cells)[0] if cells.dtype == object else cells
    return np.nan_to_num(numbers.astype(np.float64), nan=float(np.finfo(np.float32).min))


def _refuse_restated_scores(table: Table, scores: Sequence[str]) -> None:
    """A decision or a band would be given as the reason for its own score, by a tree that fits perfectly."""
    twins = [name for name, cells in table.columns.items() if any(_restates(cells, table.extra[own]) for own in scores)]
    if twins and len(table.columns) > 1:
        others = [name for name in table.columns if name not in twins] or ["COLUMN"]
        raise ConfigError(
            f"The score is followed exactly by {listed(twins)}. What was worked out from it, as a decision or a band "
            "is, is no reason for it. Name the columns that the model reads.",
            "needs_hint",
            **proposing({"inputs": {_INPUT: others}}, offered=table.columns),
        )


def _guessed_inputs(table: Table, unusable: Sequence[str]) -> str:
    cure = f"name the model's own, as in the config {pasteable(inputs={_INPUT: ['COLUMN', 'COLUMN']})}"
    left_out = f" Left out as free text or identifiers: {listed(unusable)}." if unusable else ""
    return (
        f"Nothing says which columns the model reads, so it is assumed to read {listed(table.columns)}.{left_out} "
        f"A reason may name any of these. If it reads fewer, {cure}"
    )


def _restates(cells: Any, score: Any) -> bool:
    """Whether a column is the score on another scale, or cut into bands."""
    if len(score) < _LEAST_ROWS_TO_SUSPECT:
        return False
    score = pd.factorize(score)[0] if score.dtype == object else score
    codes, levels = pd.factorize(cells, use_na_sentinel=False)
    if len(levels) < 2 or score.min() == score.max():
        return False
    if len(levels) * _LEAST_ROWS_PER_BAND <= len(codes):
        bands = pd.Series(score).groupby(codes).agg(["min", "max"]).sort_values("min").to_numpy()
        return bool((bands[1:, 0] >= bands[:-1, 1]).all() and (bands[1:, 1] > bands[:-1, 1]).all())
    if cells.dtype == object or np.isnan(cells).any():
        return False
    return bool(abs(pd.Series(cells).rank().corr(pd.Series(score).rank())) > _SAME_RANKS)
