"""A version's attributions: the black box's Shapley values for a row, with their standard errors."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from treestill._base.arrays import Columns, Floats, Row, Value
from treestill._base.errors import ModelError
from treestill._base.wording import percent
from treestill._explain.estimates import Calibration, reconciled
from treestill._explain.scales import Scale
from treestill._explain.shapes import Attributions, Effect, Standing
from treestill._explain.walks import Walker
from treestill._fit.proxy.bins import Binned, place_rows
from treestill._fit.proxy.model import Proxy
from treestill._inputs.schema import FeatureGroup
from treestill._tree.document import Label
from treestill._tree.encoding import level_of

Ask = Callable[[Columns], Floats]
# A row's attributions, and why it lacks calls that it asked for or needs, if it does.
Attributed = tuple[Attributions, str | None]

_ROWS_AT_ONCE = 256
_FEW_UNANSWERED = 0.02
_WILD_MISS = "The proxy is far from its output for this row: ask again with some hundreds of calls."


@dataclass
class Corrector:
    """How one request may ask the black box. After a failure or the deadline, `stopped` says why it no longer does."""

    walker: Walker
    ask: Ask
    calls: int
    deadline: float = float("inf")
    stopped: str | None = None


@dataclass(frozen=True, kw_only=True)
class Attributor:
    """It holds no row of the table. `middles` has each number's 40th, 50th and 60th percentile in the background."""

    proxy: Proxy
    scale: Scale
    is_classifier: bool
    calibration: Calibration = field(repr=False)
    baseline: list[float]
    against: Label | None
    calls: int
    middles: dict[str, list[float]]
    spreads: dict[str, float]
    lone_class: Label | None  # The class of every reference row, if they all have the same.
    unanswered: float  # The share of the trial's walks that met a row without a finite output.

    @cached_property
    def cautions(self) -> list[str]:
        if self.unanswered < _FEW_UNANSWERED:
            return []
        return [
            f"The model gave no finite output on {percent(self.unanswered)} of the walks between reference rows. The "
            "attributions leave those out, and may be further off than their errors say. Put columns whose values "
            "must fit one another in one of the config's feature_groups."
        ]

    def attribute(
        self, rows: Sequence[Row], outputs: Floats | None = None, corrector: Corrector | None = None
    ) -> Iterator[Attributed]:
        """`outputs` are the black box's, with NaN for a row that it did not answer."""
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            yield from self._attribute(rows[part], None if outputs is None else outputs[part], corrector)

    def _attribute(
        self, rows: Sequence[Row], outputs: Floats | None, corrector: Corrector | None
    ) -> Iterator[Attributed]:
        binned, novel_cells = place_rows(self.proxy.bins, rows)
        effects = self.proxy.shapley(binned)
        novelty = np.zeros(effects.shape[:2])
        if novel_cells.any():
            np.add.at(novelty.T, self.proxy.group_of, novel_cells)
        variances = self.calibration.variances(effects, novelty)
        spent: list[tuple[int, str | None]] = [(0, None)] * len(rows)
        if outputs is not None:
            scores = self.scale.scores(outputs)
            known = np.isfinite(scores).all(axis=1)
            gaps = scores - self.baseline[-scores.shape[1] :] - effects.sum(axis=1)
            variances[known] = self.calibration.given_gaps(variances[known], novelty[known], gaps[known])
            for index in np.flatnonzero(self.calibration.is_wild(gaps)).tolist():
                spent[index] = (0, _WILD_MISS)
            if corrector and corrector.calls:
                for index in np.flatnonzero(known).tolist():
                    own = rows[index], binned[:, index : index + 1], scores[index]
                    spent[index] = self._correct(*own, effects[index], variances[index], corrector)
        effects, variances = self.scale.per_output(effects), self.scale.per_output(variances, 1.0)
        if outputs is not None:
            totals = self.scale.of(outputs[known]) - self.baseline
            effects[known], variances[known] = reconciled(effects[known], variances[known], totals)

        ranks = np.argsort(-(np.abs(effects) * self._weights).max(axis=2), axis=1, kind="stable").tolist()
        listed = zip(rows, ranks, (effects + 0.0).tolist(), np.sqrt(variances).tolist(), spent, strict=True)
        for row, rank, effect, error, (calls, why) in listed:
            entries = [self._entry(self.proxy.groups[index], row, effect[index], error[index]) for index in rank]
            scale, baseline = self.scale.name, list(self.baseline)
            yield (
                {
                    "scale": scale,
                    "against": self.against,
                    "calls": calls,
                    "budget": corrector.calls if corrector and calls else 0,
                    "baseline": baseline,
                    "effects": entries,
                },
                why,
            )

    def _correct(
        self, row: Row, binned: Binned, own: Floats, effects: Floats, variances: Floats, corrector: Corrector
    ) -> tuple[int, str | None]:
        """Change a row's effects and variances in place, and return the calls that it took."""
        if time.monotonic() > corrector.deadline:
            corrector.stopped = corrector.stopped or "The request ran out of time. Send fewer rows at once."
        if corrector.stopped:
            return 0, corrector.stopped
        try:
            walked = corrector.walker.walk(
                row, binned, own, corrector.calls, lambda columns: self.scale.scores(corrector.ask(columns))
            )
        except ModelError as error:
            corrector.stopped = str(error)
            return 0, corrector.stopped
        if not walked.calls or not len(walked.residuals):
            return 0, "It gave no finite output for this row's mixtures with others." if walked.calls else None
        correction, variances[:] = self.calibration.corrected(variances, walked.residuals)
        effects += correction
        return walked.calls, None

    def _entry(self, group: FeatureGroup, row: Row, effect: list[float], error: list[float]) -> Effect:
        name = group["name"]
        if group["columns"] != [name]:
            return {
                "feature": name,
                "value": value_of(group, row),
                "effect": effect,
                "error": error,
                "columns": list(group["columns"]),
            }
        value, middle = row[name], self.middles.get(name)
        if value is None or middle is None:
            return {
                "feature": name,
                "value": value if name in self.spreads else level_of(value),
                "effect": effect,
                "error": error,
            }
        number = float(value)
        standing: Standing = "low" if number < middle[0] else "high" if number > middle[2] else "typical"
        return {
            "feature": name,
            "value": number,
            "effect": effect,
            "error": error,
            "median": middle[1],
            "standing": standing,
        }

    @cached_property
    def _weights(self) -> Floats | float:
        """A regressor's outputs may have different units, so each counts by its own spread."""
        if self.is_classifier:
            return 1.0
        return 1 / np.sqrt(self.calibration.effect.sum(axis=0) + 1e-300)


def value_of(group: FeatureGroup, row: Row) -> Value:
    """A one-hot set's value is the level that is on. Any other group's lists its columns."""
    cells = [row[column] for column in group["columns"]]
    if "levels" in group and None not in cells and set(cells) <= {0, 1} and cells.count(1) <= 1:
        return group["levels"][cells.index(1)] if 1 in cells else f"none of {', '.join(group['levels'])}"
    if all(cell is None for cell in cells):
        return None
    spelled = ("missing" if cell is None else level_of(cell) for cell in cells)
    return ", ".join(f"{column}={cell}" for column, cell in zip(group["columns"], spelled, strict=True))
