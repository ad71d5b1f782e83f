"""The rows that a tree is grown on, and the scale on which its leaves are fitted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from treestill._base.arrays import Floats, Indices, spread_of
from treestill._base.config import Config
from treestill._tables.schema import Schema, require_columns
from treestill._tree.document import Link

_SMALLEST_PROBABILITY = 1e-7
_SMALLEST_RATIO = 0.1


@dataclass(frozen=True)
class Sample:
    """Real rows come first, then synthetic ones. A node's row indices are always ascending."""

    schema: Schema
    x: Floats  # (rows, features), C order, as `encode` gives it
    outputs: Floats  # (rows, outputs): the black box's values or probabilities
    n_real: int
    link: Link
    target: Floats  # (rows, scores): what least squares fits
    weight: Floats | None
    split_columns: tuple[int, ...]
    leaf_columns: tuple[int, ...]

    @classmethod
    def create(cls, schema: Schema, x: Floats, outputs: Floats, config: Config) -> Self:
        """Return a sample of real rows that is fitted on the outputs' own scale."""
        outputs = np.ascontiguousarray(outputs, dtype=np.float64)
        return cls(
            schema=schema,
            # One array type, so that each kernel is compiled once.
            x=np.require(x, np.float64, ["C", "W"]),
            outputs=outputs,
            n_real=len(x),
            link="identity" if schema.classes is None else "probability",
            target=np.require(outputs, requirements="W"),
            weight=None,
            split_columns=_usable_columns(schema, "split_features", config.split_features),
            leaf_columns=_usable_columns(schema, "leaf_features", config.leaf_features),
        )

    @cached_property
    def n_levels(self) -> list[int]:
        """Each feature's number of levels; 0 for a number."""
        return [len(feature.get("levels", ())) for feature in self.schema.features]

    @cached_property
    def has_missing(self) -> list[bool]:
        return [feature.get("has_missing", True) for feature in self.schema.features]

    @cached_property
    def weights(self) -> Floats:
        """`weight`, written out where all rows count alike."""
        return np.ones(len(self.x)) if self.weight is None else self.weight

    @property
    def all_rows(self) -> Indices:
        return np.arange(len(self.x))

    def output_units(self) -> Floats:
        """Return what to divide the outputs by, so that several regression outputs count alike."""
        if self.schema.task != "multi_output":
            return np.ones(self.outputs.shape[1])
        spread = spread_of(self.outputs[: self.n_real])
        return np.where(spread > 0, spread, 1.0)

    def count_real(self, rows: Indices) -> int:
        return len(rows) if self.n_real == len(self.x) else int(np.searchsorted(rows, self.n_real))

    def take(self, rows: Indices) -> Self:
        """Return the sample of these rows, which must be ascending."""
        weight = None if self.weight is None else self.weight[rows]
        x, outputs, target = (array.take(rows, axis=0) for array in (self.x, self.outputs, self.target))
        return replace(self, x=x, outputs=outputs, target=target, weight=weight, n_real=self.count_real(rows))

    def on_log_odds(self) -> Self:
        """Return a classifier's sample on the log-odds scale, weighted towards the rows in doubt."""
        probabilities = np.clip(self.outputs, _SMALLEST_PROBABILITY, 1.0)
        logs = np.log(probabilities)
        weight = np.maximum((probabilities * (1 - probabilities)).sum(axis=1), _SMALLEST_PROBABILITY)
        weight /= weight.mean()
        if self.schema.task == "binary":
            return replace(self, link="logistic", target=logs[:, 1:] - logs[:, :1], weight=weight)
        return replace(self, link="softmax", target=logs - logs.mean(axis=1, keepdims=True), weight=weight)

    def on_logs(self) -> Self:
        """Return a regressor's sample on the log scale, weighted towards the large outputs, whose errors are large."""
        outputs = np.maximum(self.outputs, 0.0)
        typical = outputs.mean(axis=0) + np.finfo(float).tiny
        floor = np.min(self.outputs, axis=0, where=self.outputs > 0, initial=typical.max())
        weight = (np.maximum(self.outputs / typical, _SMALLEST_RATIO) ** 2).mean(axis=1)
        return replace(
            self, link="log", outputs=outputs, target=np.log(np.maximum(outputs, floor)), weight=weight / weight.mean()
        )


def _usable_columns(schema: Schema, key: str, names: list[str] | None) -> tuple[int, ...]:
    require_columns(key, names or (), [feature["name"] for feature in schema.features])
    return tuple(
        column
        for column, feature in enumerate(schema.features)
        if (names is None or feature["name"] in names) and feature.get("levels") != []
    )
