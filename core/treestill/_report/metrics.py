"""One model's outputs against another's, in figures."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from treestill._base.arrays import FLOAT_ROUNDING, Floats, Indices, Mask, spread_of
from treestill._report.bootstrap import (
    Resamples,
    blocks_of,
    macro_f1_interval,
    maximum_interval,
    percentile_interval,
    quantile_interval,
    share_interval,
)
from treestill._report.decisions import by_class, cutoff_band
from treestill._report.shapes import Metrics, OutputMetrics
from treestill._tree.frozen import FrozenTree

FEW_ROWS = 30
_LEAST_ROWS_TO_RESAMPLE = 5
_NEAR_CUTOFF = 0.1
_DEFAULT_TOLERANCE = 0.25
_ERRORS = ("r2", "rmse", "nrmse", "mae", "p95_error", "max_error")
NO_VARIANCE = "The black box gives the same output on all of these rows, so there is no variance to explain."


@dataclass(frozen=True)
class Yardstick:
    """What one version's figures are measured with. `tolerance` is None for a classifier."""

    tree: FrozenTree
    spread: list[float]
    tolerance: list[float] | None

    @classmethod
    def from_fitting_rows(cls, tree: FrozenTree, outputs: Floats, tolerance: float | None) -> Self:
        spread = spread_of(outputs)
        if tree.classes is not None:
            return cls(tree, spread.tolist(), None)
        if tolerance is not None:
            return cls(tree, spread.tolist(), [float(tolerance)] * len(spread))
        default = np.maximum(_DEFAULT_TOLERANCE * spread, FLOAT_ROUNDING * np.abs(outputs).max(axis=0))
        return cls(tree, spread.tolist(), default.tolist())

    def measure(self, truth: Floats, guess: Floats, rng: np.random.Generator | None = None) -> Metrics:
        """Compare shuffled (rows, outputs) outputs. With `rng`, add bootstrap intervals."""
        count = len(truth)
        if not count:
            return self._of_no_rows()
        errors = np.abs(guess - truth)
        worst = np.sort(errors.max(axis=1))
        sums = _Sums(self, truth, guess, errors)
        figures = {name: _finite(values[0]) for name, values in sums.figures(sums.blocks.sum(axis=0)[None]).items()}
        figures |= {"p95_error": float(np.quantile(worst, 0.95)), "max_error": float(worst[-1])}
        near = figures.pop("near_cutoff", None)
        unavailable = {name: NO_VARIANCE for name, value in figures.items() if value is None}
        metrics: dict[str, Any] = {"n": count, "few_rows": count < FEW_ROWS} | dict.fromkeys(_ERRORS) | figures
        if self.tolerance is None:
            metrics["confusion"] = sums.confusion.tolist()
            metrics["near_cutoff"] = {"margin": _NEAR_CUTOFF, "n": int(sums.near.sum()), "agreement": near}
            if near is None:
                unavailable["near_cutoff"] = "No row's probability is that close to changing its label."
        elif truth.shape[1] > 1:
            metrics["by_output"] = self._by_output(truth, errors)
            if any(entry["r2"] is None for entry in metrics["by_output"]):
                unavailable["by_output"] = "An output that is the same on all of these rows has no R²."
        if rng is not None and count >= _LEAST_ROWS_TO_RESAMPLE:
            metrics["intervals"] = _intervals(sums, worst, figures | {"near_cutoff": near}, rng)
        elif rng is not None:
            unavailable["intervals"] = f"Fewer than {_LEAST_ROWS_TO_RESAMPLE} rows cannot be resampled."
        return cast(Metrics, metrics | {"unavailable": unavailable})

    def measure_whole(self, truth: Floats, guess: Floats, rng: np.random.Generator) -> Metrics:
        """Add the figures that only all the rows together are enough for."""
        metrics = self.measure(truth, guess, rng)
        if self.tree.classes is not None and len(truth):
            metrics["by_class"] = by_class(self.tree.classes, metrics["confusion"])
            metrics["cutoff_band"] = cutoff_band(self.tree, truth, guess)
        return metrics

    def is_near_cutoff(self, probabilities: Floats) -> Mask:
        """Mark the rows whose label would change if `_NEAR_CUTOFF` of probability moved between two classes."""
        if self.tree.cutoff is not None:
            return np.abs(probabilities[:, 1] - self.tree.cutoff) <= _NEAR_CUTOFF
        ordered = np.sort(probabilities, axis=1)
        runner_up = ordered[:, -2] if ordered.shape[1] > 1 else 0.0
        return ordered[:, -1] - runner_up <= 2 * _NEAR_CUTOFF

    def _by_output(self, truth: Floats, errors: Floats) -> list[OutputMetrics]:
        columns = zip(self.tree.document["outputs"], errors.T, spread_of(truth).tolist(), strict=True)
        return [
            {
                "output": name,
                "r2": 1 - float((error**2).mean()) / spread**2 if spread else None,
                "rmse": float(np.sqrt((error**2).mean())),
                "mae": float(error.mean()),
            }
            for name, error, spread in columns
        ]

    def _of_no_rows(self) -> Metrics:
        names = [*_ERRORS, *(("agreement", "macro_f1") if self.tolerance is None else ("within_tolerance",))]
        unavailable = dict.fromkeys(names, "There are no rows to measure this on.")
        return cast(Metrics, {"n": 0, "few_rows": True, **dict.fromkeys(names), "unavailable": unavailable})


class _Sums:
    """Every figure but the quantiles is a function of sums over rows, so one formula serves the bootstrap too."""

    def __init__(self, yardstick: Yardstick, truth: Floats, guess: Floats, errors: Floats) -> None:
        self._is_classifier = yardstick.tolerance is None
        self._width = width = truth.shape[1]
        self._block = blocks_of(len(truth))
        self._blocks = int(self._block.max()) + 1
        centred = (truth - truth.mean(axis=0)) * (spread_of(truth) > 0)
        parts = {"n": np.ones((len(truth), 1)), "y": centred, "yy": centred**2, "squared": errors**2}
        sums = {name: self._add(values) for name, values in parts.items()}
        sums["absolute"] = self._add(errors.mean(axis=1, keepdims=True))
        if yardstick.tolerance is not None:
            sums["within"] = self._add((errors - yardstick.tolerance).max(axis=1, keepdims=True) <= 0)
        else:
            true, chosen = yardstick.tree.class_indices(truth), yardstick.tree.class_indices(guess)
            self.confusion = np.bincount(true * width + chosen, minlength=width**2).reshape(width, width)
            self.near = yardstick.is_near_cutoff(truth)
            sums["hits"] = self._count(true, true == chosen)
            sums["mentions"] = self._count(true) + self._count(chosen)
            sums["near"] = self._add(np.column_stack([self.near, self.near & (true == chosen)]))
        self.parts = sums
        self._ends = dict(zip(sums, np.cumsum([part.shape[1] for part in sums.values()]), strict=True))
        self.blocks = np.hstack(list(sums.values()))

    def figures(self, totals: Floats) -> dict[str, Floats]:
        """Return each figure for each row of `totals`; NaN where it is not defined."""
        sums = dict(zip(self._ends, np.split(totals, list(self._ends.values()), axis=1), strict=False))
        count, squared = sums["n"][:, 0], sums["squared"]
        variation = sums["yy"] - sums["y"] ** 2 / sums["n"]
        varies = variation > 1e-9 * sums["yy"]
        figures = {"rmse": np.sqrt(squared.mean(axis=1) / count), "mae": sums["absolute"][:, 0] / count}
        with np.errstate(divide="ignore", invalid="ignore"):
            if self._is_classifier:
                unexplained = squared.sum(axis=1) / (variation * varies).sum(axis=1)
                figures["agreement"] = sums["hits"].sum(axis=1) / count
                figures["macro_f1"] = _mean_where(2 * sums["hits"] / sums["mentions"], sums["mentions"] > 0)
                figures["near_cutoff"] = sums["near"][:, 1] / sums["near"][:, 0]
            else:
                unexplained = _mean_where(squared / variation, varies)
                figures["within_tolerance"] = sums["within"][:, 0] / count
        return figures | {"r2": 1 - unexplained, "nrmse": np.sqrt(unexplained)}

    def _add(self, values: np.ndarray) -> Floats:
        return np.column_stack([np.bincount(self._block, column) for column in values.T])

    def _count(self, classes: Indices, chosen: Mask | None = None) -> Floats:
        counts = np.bincount(self._block * self._width + classes, chosen, self._blocks * self._width)
        return counts.reshape(self._blocks, self._width).astype(np.float64)


def _intervals(
    sums: _Sums, worst: Floats, figures: dict[str, float | None], rng: np.random.Generator
) -> dict[str, list[float]]:
    resamples = Resamples(len(sums.blocks), rng)
    replicates = sums.figures(resamples.totals(sums.blocks))
    intervals = {name: percentile_interval(replicates[name]) for name in _ERRORS if name in replicates}
    for name, ends in _studentised(sums, resamples):
        both = [*ends.tolist(), *(intervals[name] or ())]
        intervals[name] = [min(both), max(both)]
    intervals |= {"p95_error": quantile_interval(worst, 0.95), "max_error": maximum_interval(worst)}
    for name in ("agreement", "within_tolerance", "near_cutoff"):
        if (share := figures.get(name)) is not None:
            count = int(sums.near.sum()) if name == "near_cutoff" else len(worst)
            intervals[name] = share_interval(round(share * count), count)
    if "macro_f1" in figures:
        intervals["macro_f1"] = macro_f1_interval(sums.confusion, rng)
    return {
        name: [min(interval[0], value), max(interval[1], value)]
        for name, value in figures.items()
        if value is not None and (interval := intervals.get(name))
    }


def _studentised(sums: _Sums, resamples: Resamples) -> Iterator[tuple[str, Floats]]:
    """Yield the ends of the intervals of those figures that are one sum over another."""
    count, squared = sums.parts["n"][:, 0], sums.parts["squared"]
    if (ends := resamples.ratio_interval(squared.mean(axis=1), count)) is not None:
        yield "rmse", np.sqrt(ends)
    if (ends := resamples.ratio_interval(sums.parts["absolute"][:, 0], count)) is not None:
        yield "mae", ends
    is_pooled = "hits" in sums.parts or squared.shape[1] == 1
    if is_pooled and (ends := resamples.ratio_interval(squared.sum(axis=1), sums.parts["yy"].sum(axis=1))) is not None:
        yield "r2", 1 - ends
        yield "nrmse", np.sqrt(ends)


def _mean_where(values: Floats, counted: Mask) -> Floats:
    return np.where(counted, values, 0.0).sum(axis=1) / counted.sum(axis=1)


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
