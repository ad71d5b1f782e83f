"""At distillation: fits the proxy, measures how wrong it is, and chooses how many calls an explanation spends."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from treestill._attribute.attributed import AttributionReport, Scale
from treestill._attribute.attributor import Attributor
from treestill._attribute.ensemble.preparing import prepare_ensemble
from treestill._attribute.ensemble.reading import read_ensemble
from treestill._attribute.estimates import Calibration
from treestill._attribute.proxy.bins import ColumnBins, bin_columns
from treestill._attribute.proxy.hybrids import Score, default_proxy_rows, fit_proxy
from treestill._attribute.proxy.model import Proxy
from treestill._attribute.walks import Background, Start, Walked, Walker
from treestill._base.arrays import Columns, Floats, Indices, Row, take
from treestill._base.config import Config
from treestill._base.errors import ConfigError
from treestill._base.wording import listed, quoted
from treestill._blackbox.heads import Unreadable
from treestill._blackbox.signature import BlackBox
from treestill._fit.growth.threads import one_blas_thread
from treestill._tables.groups import group_of_each
from treestill._tables.schema import Schema
from treestill._tree.encoding import factorize
from treestill._tree.links import choose_classes

TARGET_ERROR = 0.003
_BUDGETS = (0, 128, 256, 512, 1024, 2048, 4096, 8192)
_BACKGROUND_ROWS = 2048
_MOST_REFERENCE_ROWS = 200_000
_MOST_TRIAL_ROWS, _LEAST_TRIAL_ROWS = 160, 8
_TRIAL_CALLS_PER_PROXY_ROW = 0.4


@dataclass(frozen=True)
class Prepared:
    attributor: Attributor
    background: Background
    report: AttributionReport


def check_attribution_config(config: Config, schema: Schema, outputs: Floats) -> None:
    """Refuse before any work what this model cannot have."""
    if schema.classes is None and (config.against is not None or config.attribution_scale == "log_odds"):
        key = "attribution_scale" if config.against is None else "against"
        raise ConfigError(f"Config key '{key}' is for classifiers, and this model is a regressor. Remove it.")
    if config.attribution_scale == "log" and (schema.classes is not None or not (outputs > 0).all()):
        cure = "Use 'log_odds'." if schema.classes else "Remove it."
        raise ConfigError(f"Config key 'attribution_scale': 'log' is for a regressor that is always positive. {cure}")
    if config.against is not None and str(config.against) not in map(str, schema.classes or ()):
        classes = listed(schema.classes or [])
        raise ConfigError(f"Config key 'against': there is no class {quoted(config.against)}. Choose one of {classes}.")


@one_blas_thread()
def prepare_attributions(
    columns: Columns,
    outputs: Floats,
    schema: Schema,
    black_box: BlackBox,
    config: Config,
    progress: Callable[[float], None],
) -> Prepared:
    """`columns` are the shuffled reference rows, and `outputs` the black box's finite answers to them."""
    columns, outputs = take(columns, slice(_MOST_REFERENCE_ROWS)), outputs[:_MOST_REFERENCE_ROWS]
    groups = schema.groups
    scale = Scale(config.attribution_scale, schema.task == "binary")
    scores, everyone = scale.scores(outputs), np.arange(len(outputs))
    labels = schema.classes and [
        schema.classes[index] for index in choose_classes(outputs, config.cutoff if scale.is_binary else None)
    ]
    against = (
        next((label for label in schema.classes or () if str(label) == str(config.against)), None)
        if config.against is not None
        else None
    )
    members = everyone if against is None else np.flatnonzero([label == against for label in labels or ()])
    if not len(members):
        cure = "Choose another class, or check the cutoff."
        raise ConfigError(f"Config key 'against': the model gives no reference row the class {quoted(against)}. {cure}")

    def score(rows: Columns) -> Floats:
        return scale.scores(black_box.predict(rows))

    # The trial's rows lend no cell to the proxy, or it would seem to know new rows as well as it knows those.
    trial = _trial_rows(columns, schema)
    firsts, seconds = (_without(rows, trial) for rows in (everyone, members))
    bins = [ColumnBins.of(feature, columns[feature["name"]], scores[:, -1], firsts) for feature in schema.features]
    sampled = members[:_BACKGROUND_ROWS]
    background = Background(take(columns, sampled), scores[sampled])
    baseline = scale.of(outputs[members]).mean(axis=0)
    numbers = {column.name: columns[column.name] for column in bins if column.edges is not None}
    present = {name: own for name, cells in numbers.items() if len(own := cells[members][~np.isnan(cells[members])])}
    shared: dict[str, Any] = {
        "scale": scale,
        "is_classifier": schema.classes is not None,
        "against": against,
        "middles": {name: np.quantile(own, (0.4, 0.5, 0.6), method="lower").tolist() for name, own in present.items()},
        "spreads": {
            name: float(own.std()) if len(own := cells[~np.isnan(cells)]) else 0.0 for name, cells in numbers.items()
        },
        "lone_class": labels[0] if labels and len(set(labels)) == 1 else None,
    }
    report: dict[str, Any] = {"scale": scale.name, "against": against, "background_rows": len(members), "calls": 0}
    report["groups"] = {group["name"]: group["columns"] for group in groups if group["columns"] != [group["name"]]}

    try:
        with black_box.heads() as heads:
            group_of, typed = group_of_each(groups, list(columns)), black_box.signature.columns
            ensemble = read_ensemble(heads, typed, group_of, columns, members, black_box.predict, scale, bool(labels))
    except Unreadable as cause:
        report["not_read"] = str(cause)
    else:
        if ensemble.is_exact:  # The runtime's own probabilities are too coarse near 0 and 1.
            baseline = np.append((scale.name == "output") - ensemble.mean, ensemble.mean)[-len(baseline) :]
        empty = Proxy.empty(bins, groups, baseline[-scores.shape[1] :])
        shared |= {"baseline": baseline.tolist(), "unanswered": 0.0}
        reader, figures = prepare_ensemble(ensemble, empty, background, take(columns, trial), **shared)
        return Prepared(reader, background, cast(AttributionReport, report | figures | {"proxy_rows": 0}))

    count = config.proxy_rows or default_proxy_rows(len(groups))
    proxy = fit_proxy(bins, groups, columns, scores, (firsts, seconds), members, score, count, config.seed, progress)
    centred = scores[trial] - baseline[-scores.shape[1] :]
    trial_calls = int(_TRIAL_CALLS_PER_PROXY_ROW * count)
    walks, effects = _walk_from(proxy, background, take(columns, trial), scores[trial], score, trial_calls)
    calibration, calls_per_pair = _calibrate(walks, effects, centred)
    lost = sum(walk.lost for walk in walks)
    errors = {
        calls: _relative_error(calibration, calls // calls_per_pair, schema)
        for calls in (*_BUDGETS, config.attribution_calls or 0)
    }
    calls = config.attribution_calls
    if calls is None:
        calls = next((calls for calls in _BUDGETS if errors[calls] < TARGET_ERROR), _BUDGETS[-1])
    shared |= {
        "baseline": baseline.tolist(),
        "unanswered": lost / max(lost + sum(len(one.residuals) for one in walks), 1),
    }
    report |= {"method": "sampled" if calls else "proxy", "calls": calls, "proxy_rows": count}
    report |= {"error": errors[calls], "error_without_calls": errors[0], "measured_rows": len(trial)}
    attributor = Attributor(proxy=proxy, calibration=calibration, calls=calls, **shared)
    return Prepared(attributor, background, cast(AttributionReport, report))


def _trial_rows(columns: Columns, schema: Schema) -> Indices:
    """Take the last rows, but leave the proxy a row of each level, and one where each column is missing."""
    count = len(next(iter(columns.values())))
    is_spare = np.ones(count, dtype=bool)
    for feature in schema.features:
        cells = columns[feature["name"]]
        if not feature.get("opaque"):
            kinds = np.isnan(cells) if feature["kind"] == "numeric" else factorize(cells)[0]
            is_spare[np.unique(kinds, return_index=True)[1]] = False
    spare = np.flatnonzero(is_spare) if is_spare.sum() >= _LEAST_TRIAL_ROWS else np.arange(count)
    return spare[-max(min(count // 8, _MOST_TRIAL_ROWS), _LEAST_TRIAL_ROWS) :]


def _without(rows: Indices, trial: Indices) -> Indices:
    """A tiny table cannot spare them."""
    rest = np.setdiff1d(rows, trial)
    return rest if len(rest) >= 2 * _LEAST_TRIAL_ROWS else rows


def _walk_from(
    proxy: Proxy, background: Background, columns: Columns, scores: Floats, score: Score, calls: int
) -> tuple[list[Walked], Floats]:
    """Return the walks of the trial's rows, and their effects by the proxy."""
    walker, binned = Walker(proxy, background), bin_columns(proxy.bins, columns)
    each = max(calls // len(scores), 8 * len(proxy.groups))
    starts = (Start(row, binned[:, [index]], scores[index], each) for index, row in enumerate(_rows(columns)))
    return [*walker.walk(starts, score)], proxy.shapley(binned)


def _calibrate(walks: list[Walked], effects: Floats, centred: Floats) -> tuple[Calibration, float]:
    """Return what the trial shows, and the calls that a pair of walks takes."""
    usable = [walk.residuals for walk in walks if len(walk.residuals) > 1]
    effect, gap = np.square(effects).mean(axis=0), np.square(centred - effects.sum(axis=1)).mean(axis=0)
    if not usable:
        return Calibration(effect, effect + gap, effect + gap, gap), 2.0 * len(effect)
    noise = np.mean([residuals.var(axis=0, ddof=1) for residuals in usable], axis=0)
    doubt = np.mean([residuals.var(axis=0, ddof=1) / len(residuals) for residuals in usable], axis=0)
    bias = np.mean([residuals.mean(axis=0) ** 2 for residuals in usable], axis=0) - doubt
    # A bias that is lost in the trial's own noise is taken to be as large as that noise, never to be nothing.
    bias = np.maximum(bias, doubt * np.sqrt(2 / len(usable)))
    return Calibration(effect, bias, noise, gap), max(sum(walk.calls for walk in walks) / sum(map(len, usable)), 1.0)


def _rows(columns: Columns) -> list[Row]:
    cells = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [{name: None if cell != cell else cell for name, cell in zip(columns, row, strict=True)} for row in cells]


def _relative_error(calibration: Calibration, pairs: float, schema: Schema) -> float:
    """Return the summed squared error over the summed squared truth. A regressor's worst output counts."""
    error, truth = calibration.error_with(pairs), (calibration.effect + calibration.bias).sum(axis=0)
    if schema.classes is not None:
        error, truth = error.sum(keepdims=True), truth.sum(keepdims=True)
    return float((error / np.where(truth > 0, truth, 1.0)).max())
