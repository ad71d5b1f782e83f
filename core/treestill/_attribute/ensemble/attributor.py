"""Attributions from a model's own trees: exact where its scale is their sum, and otherwise sampled on them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from treestill._attribute.attributed import Attributed, Method
from treestill._attribute.attributor import Attributor, Means
from treestill._attribute.ensemble.model import Ensemble
from treestill._attribute.ensemble.sampled import PAIRS_AT_ONCE, Sampler
from treestill._attribute.estimates import reconciled, shortened
from treestill._attribute.proxy.bins import Binned
from treestill._attribute.walks import Background, Walker
from treestill._base.arrays import Columns, Floats, Indices, take
from treestill._tree.encoding import Encoded

_HURRIED = 8  # With `calls` 0, a row gets this many times fewer walks.
# Of the effects' sizes. Past it, the runtime's output is too near 0 or 1 to show its margin, and the effects stay.
_ROUNDING = 1e-4


class _SamplingWalker(Walker):
    sampler: Sampler | None = None

    @property
    def nbytes(self) -> int:
        return super().nbytes + (self.sampler.nbytes if self.sampler else 0)


@dataclass(frozen=True, kw_only=True)
class EnsembleAttributor(Attributor):
    """Its proxy is empty. So a row that the ensemble has wrong is unfamiliar, and the model is asked about it.

    `stand_ins` take the background's place after a purge: (columns, rows) bins of the proxy, each shuffled by itself.
    """

    ensemble: Ensemble
    pairs: int
    stand_ins: Binned

    @property
    def nbytes(self) -> int:
        return self.ensemble.nbytes + super().nbytes

    @property
    def read_nodes(self) -> int:
        return len(self.ensemble.nodes)

    def walker(self, background: Background) -> Walker:
        walker = _SamplingWalker(self.proxy, background)
        walker.sampler = None if self.ensemble.is_exact else Sampler(self.ensemble, background.columns)
        return walker

    def walks_for(self, calls: int | None) -> int:
        return 2 * (max(self.pairs // _HURRIED, PAIRS_AT_ONCE) if calls == 0 and self.pairs else self.pairs)

    def shapley(self, columns: Columns) -> Floats:
        exact = self.ensemble.effects(self.ensemble.place(columns))
        return exact if self.ensemble.is_exact else exact @ self.ensemble.slopes_of(exact)

    def predict(self, columns: Columns) -> Floats:
        return self.ensemble.scores(self.ensemble.margins(self.ensemble.place(columns)))

    def budgets(self, columns: Columns, rows: Encoded, outputs: Floats, calls: int) -> Indices:
        margins = self.ensemble.margins(self.ensemble.place(columns))
        return self._misread(columns, margins, outputs) * self.most_calls(calls)

    def attribute(self, columns: Columns, rows: Encoded, outputs: Floats, means: Means) -> Attributed:
        model, count = self.ensemble, len(outputs)
        placed = model.place(columns)
        effects = model.effects(placed)
        margins, variances, method = model.mean + effects.sum(axis=1), np.zeros_like(effects), Method.EXACT
        if not model.is_exact:
            sampler = means.walker.sampler if isinstance(means.walker, _SamplingWalker) else None
            effects, variances = (sampler or self.stand_in_sampler).effects(placed, effects, means.walks // 2)
            method = Method.SAMPLED if sampler else Method.PROXY
            if not sampler:
                variances += self.calibration.variances(effects, np.zeros(effects.shape[:2]))
            effects, variances = reconciled(
                effects, variances, model.scores(margins) - self.baseline[-effects.shape[2] :]
            )
        effects, variances = self.scale.per_output(effects), self.scale.per_output(variances, 1.0)

        gaps = self.scale.of(outputs) - self.baseline - effects.sum(axis=1)
        sizes = np.abs(effects).sum(axis=1, keepdims=True)
        is_rounding = np.abs(gaps) <= _ROUNDING * (sizes[:, 0] + model.unit + np.abs(self.baseline) / 10)
        shares = np.where(sizes > 0, np.abs(effects) / (sizes + 1e-300), 1 / effects.shape[1])
        effects, errors = shortened(effects + shares * np.where(is_rounding, gaps, 0.0)[:, None], np.sqrt(variances))
        calls, budgets, review, walks, methods = np.zeros((5, count), dtype=np.int64)
        attributed = Attributed(
            effects, errors, self._standings(rows), calls, budgets, review, methods + method, walks + means.walks
        )

        misread = np.flatnonzero(self._misread(columns, margins, outputs))
        if len(misread):
            own = replace(means, rows=lambda at: means.rows(misread[at]), suspect=True)
            asked = super().attribute(take(columns, misread), rows.take(misread), outputs[misread], own)
            for whole, part in zip(attributed, asked, strict=True):
                whole[misread] = part
        return attributed

    def _misread(self, columns: Columns, margins: Floats, outputs: Floats) -> Indices:
        return (~np.isnan(outputs[:, 0]) & ~self.ensemble.reproduces(columns, margins, outputs)).astype(np.int64)

    @cached_property
    def stand_in_sampler(self) -> Sampler:
        columns = {
            column.name: np.array([None, *column.values, None], object if column.edges is None else np.float64)[bins]
            for column, bins in zip(self.proxy.bins, self.stand_ins, strict=True)
        }
        return Sampler(self.ensemble, columns)
