"""A version's attributions: the black box's Shapley values for each row, with their standard errors."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from treestill._attribute.attributed import NONE, Attributed, Legend, Method, Review, Scale
from treestill._attribute.estimates import Calibration, reconciled, shortened
from treestill._attribute.proxy.bins import Binned, bin_columns, place_rows
from treestill._attribute.proxy.model import Proxy
from treestill._attribute.walks import Background, Start, Walker
from treestill._base.arrays import Columns, Floats, Indices, Mask, Row
from treestill._base.wording import percent
from treestill._tree.document import Label
from treestill._tree.encoding import Encoded

Ask = Callable[[Columns], Floats]

_FEW_UNANSWERED = 0.02
# A number this many half-ranges outside the reference rows' is strange, as is a new level or a new gap.
_STRANGE, _FORMAT_2_NOVELTY = 0.2, 10.0
# An unfamiliar row gets this many pairs of walks, within these bounds on its calls.
_UNFAMILIAR_PAIRS, _UNFAMILIAR_CALLS = 64, (1024, 16_384)


@dataclass(frozen=True, kw_only=True)
class Means:
    """What a row may spend: `calls` to `ask` the black box, or `walks` on its trees. Both need the `walker`."""

    rows: Callable[[int], Row]
    walker: Walker | None = None
    ask: Ask | None = None
    calls: int = 0
    walks: int = 0
    wary: bool = True  # An unfamiliar row gets calls whatever the budget.
    suspect: bool = False  # Every row is unfamiliar.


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

    def walker(self, background: Background) -> Walker:
        return Walker(self.proxy, background)

    def walks_for(self, calls: int | None) -> int:
        return 0

    def shapley(self, columns: Columns) -> Floats:
        """Return (rows, features, scores) effects that are quick, and good enough to count or to average."""
        return self.proxy.shapley(bin_columns(self.proxy.bins, columns))

    def predict(self, columns: Columns) -> Floats:
        """Return (rows, scores) scores, without the black box."""
        return self.proxy.predict(bin_columns(self.proxy.bins, columns))

    def attribute(self, columns: Columns, rows: Encoded, outputs: Floats, means: Means) -> Attributed:
        """`outputs` are the black box's, or NaN."""
        binned, effects, novelty, scores, known, gaps, unfamiliar = self._estimate(rows, outputs, means.wary)
        unfamiliar |= means.suspect
        variances = self.calibration.variances(effects, novelty)
        if known.any():
            variances[known] = self.calibration.given_gaps(variances[known], novelty[known], gaps[known])
        calls, budgets = np.zeros((2, len(effects)), dtype=np.int64)
        if (ask := means.ask) and means.walker:
            budgets += known * np.where(unfamiliar, self.most_calls(means.calls), means.calls)
            asked = np.flatnonzero(budgets).tolist()
            starts = (Start(means.rows(at), binned[:, at : at + 1], scores[at], int(budgets[at])) for at in asked)
            walks = means.walker.walk(starts, lambda stops: self.scale.scores(ask(stops)))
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
        methods = np.where(calls, Method.SAMPLED, Method.PROXY)
        review = unfamiliar * int(Review.UNFAMILIAR) | (int(Review.UNMIXABLE) if self.cautions else 0)
        effects, errors = shortened(effects, np.sqrt(variances))
        return Attributed(
            effects, errors, self._standings(rows), calls, budgets * (calls > 0), review, methods, calls * 0
        )

    def budgets(self, columns: Columns, rows: Encoded, outputs: Floats, calls: int) -> Indices:
        """Return the most calls that each row would get."""
        *_, known, _, unfamiliar = self._estimate(rows, outputs, wary=True)
        return np.asarray(known * np.where(unfamiliar, self.most_calls(calls), calls))

    def most_calls(self, calls: int) -> int:
        """Return an unfamiliar row's budget, where another's is `calls`."""
        least, most = _UNFAMILIAR_CALLS
        return max(calls, min(max(2 * _UNFAMILIAR_PAIRS * len(self.proxy.groups), least), most))

    @property
    def nbytes(self) -> int:
        return self.proxy.nbytes

    @property
    def read_nodes(self) -> int:
        """The size of the model's own trees, if they were read. A row's cost follows it."""
        return 0

    def _estimate(
        self, rows: Encoded, outputs: Floats, wary: bool
    ) -> tuple[Binned, Floats, Floats, Floats, Mask, Floats, Mask]:
        """Return the rows' bins, effects and novelty; their scores, if known, and what the effects miss of those."""
        binned, novel_cells = place_rows(self.proxy.bins, rows)
        effects = self.proxy.shapley(binned)
        novelty = np.zeros(effects.shape[:2])
        if novel_cells.any():
            np.add.at(novelty.T, self.proxy.group_of, novel_cells if wary else novel_cells.clip(max=_FORMAT_2_NOVELTY))
        scores = self.scale.scores(outputs)
        known: Mask = np.asarray(np.isfinite(scores).all(axis=1))
        gaps = np.where(known[:, None], scores - self.baseline[-scores.shape[1] :] - effects.sum(axis=1), 0.0)
        unfamiliar = ((novelty.max(axis=1) >= _STRANGE) | self.calibration.is_wild(gaps)) & wary
        return binned, effects, novelty, scores, known, gaps, unfamiliar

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
