"""A version's attributions: the black box's Shapley values for each row, with their standard errors."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from treestill._attribute.attributed import NONE, Attributed, Legend, Review, Scale
from treestill._attribute.estimates import Calibration, reconciled
from treestill._attribute.proxy.bins import place_rows
from treestill._attribute.proxy.model import Proxy
from treestill._attribute.walks import Start, Walker
from treestill._base.arrays import Columns, Floats, Indices, Mask, Row
from treestill._base.errors import LimitError
from treestill._base.wording import percent
from treestill._tree.document import Label
from treestill._tree.encoding import Encoded

Ask = Callable[[Columns], Floats]

_FEW_UNANSWERED = 0.02
# A number this many half-ranges outside the reference rows' is strange, as is a new level or a new gap.
_STRANGE, _FORMAT_2_NOVELTY = 0.2, 10.0
# An unfamiliar row gets this many pairs of walks, within these bounds on its calls.
_UNFAMILIAR_PAIRS, _UNFAMILIAR_CALLS = 64, (1024, 16_384)


@dataclass(frozen=True)
class Corrector:
    """How the black box may be asked about `rows`. `calls` is for each, and `most_calls` for all together."""

    walker: Walker
    ask: Ask
    rows: Callable[[int], Row]
    calls: int
    most_calls: int | None = None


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
    def legend(self) -> Legend:
        return Legend(
            scale=self.scale.name,
            against=self.against,
            baseline=self.baseline,
            groups=self.proxy.groups,
            medians={name: middle[1] for name, middle in self.middles.items()},
            lone_class=self.lone_class,
        )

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
        self, rows: Encoded, outputs: Floats, corrector: Corrector | None = None, *, wary: bool = True
    ) -> Attributed:
        """`outputs` are the black box's, or NaN. If `wary`, an unfamiliar row gets calls whatever the budget."""
        binned, novel_cells = place_rows(self.proxy.bins, rows)
        effects = self.proxy.shapley(binned)
        novelty = np.zeros(effects.shape[:2])
        if novel_cells.any():
            np.add.at(novelty.T, self.proxy.group_of, novel_cells if wary else novel_cells.clip(max=_FORMAT_2_NOVELTY))
        variances = self.calibration.variances(effects, novelty)
        scores = self.scale.scores(outputs)
        known: Mask = np.asarray(np.isfinite(scores).all(axis=1))
        gaps = np.where(known[:, None], scores - self.baseline[-scores.shape[1] :] - effects.sum(axis=1), 0.0)
        if known.any():
            variances[known] = self.calibration.given_gaps(variances[known], novelty[known], gaps[known])
        unfamiliar = ((novelty.max(axis=1) >= _STRANGE) | self.calibration.is_wild(gaps)) & wary

        calls, budgets = np.zeros((2, len(effects)), dtype=np.int64)
        if corrector:
            budgets += known * np.where(unfamiliar, max(corrector.calls, self._unfamiliar_calls), corrector.calls)
            _require_work(budgets, corrector.most_calls)
            asked = np.flatnonzero(budgets).tolist()
            starts = (Start(corrector.rows(at), binned[:, at : at + 1], scores[at], int(budgets[at])) for at in asked)
            walks = corrector.walker.walk(starts, lambda stops: self.scale.scores(corrector.ask(stops)))
            for at, walked in zip(asked, walks, strict=True):
                if not walked.calls or not len(walked.residuals):
                    continue
                if unfamiliar[at]:
                    correction, variances[at] = self.calibration.measured(effects[at], walked.residuals)
                else:
                    correction, variances[at] = self.calibration.corrected(variances[at], walked.residuals)
                effects[at] += correction
                # Walks that the model could not finish are no fair sample of the rest.
                calls[at], unfamiliar[at] = walked.calls, unfamiliar[at] and walked.lost > len(walked.residuals) / 10
        if len(self.proxy.groups) == 1:  # A lone feature has the whole of any output that is known.
            unfamiliar &= ~known
        if unfamiliar.any():
            own = (part[unfamiliar] for part in (variances, effects, novelty, gaps))
            variances[unfamiliar] = self.calibration.widened(*own)

        effects, variances = self.scale.per_output(effects), self.scale.per_output(variances, 1.0)
        if known.any():
            totals = self.scale.of(outputs[known]) - self.baseline
            effects[known], variances[known] = reconciled(effects[known], variances[known], totals)
        review = unfamiliar * int(Review.UNFAMILIAR) | (int(Review.UNMIXABLE) if self.cautions else 0)
        return Attributed(
            effects + 0.0, np.sqrt(variances), self._standings(rows), calls, budgets * (calls > 0), review
        )

    def _standings(self, rows: Encoded) -> Indices:
        columns, low, high = self._typical
        values = rows.matrix[:, columns]
        return np.where(np.isnan(values + low), NONE, 1 + (values > high) - (values < low))

    @cached_property
    def _typical(self) -> tuple[list[int], Floats, Floats]:
        """Each feature's first column, and the ends of what is typical of it if it is a lone number."""
        position, nothing = {column.name: at for at, column in enumerate(self.proxy.bins)}, [np.nan] * 3
        groups = self.proxy.groups
        middles = [
            self.middles.get(one["name"], nothing) if one["columns"] == [one["name"]] else nothing for one in groups
        ]
        low, _, high = np.array(middles).T
        return [position[group["columns"][0]] for group in groups], low, high

    @property
    def _unfamiliar_calls(self) -> int:
        return int(np.clip(2 * _UNFAMILIAR_PAIRS * len(self.proxy.groups), *_UNFAMILIAR_CALLS))


def _require_work(budgets: Indices, most: int | None) -> None:
    """Work is counted before it is done, so that neither the clock nor the load can change an answer."""
    if most is not None and len(budgets) > 1 and (total := int(np.sum(budgets))) > most:
        fitting = max(most // int(np.max(budgets)), 1)
        raise LimitError(
            f"These {len(budgets):,} instances need {total:,} calls to the black box, and one request may make "
            f"{most:,}. Send {fitting:,} at a time, or send them as a file, to the version's /batches.",
            most_instances=fitting,
        )
