"""The sets of rows that the search has fitted a leaf to. Each is fitted once, however it is reached."""

import hashlib

import numpy as np

from treestill._base.arrays import Indices
from treestill._fit.auto.leaves import Fitter
from treestill._fit.auto.losses import Loss
from treestill._fit.auto.plans import Region
from treestill._fit.growth.node import Cut
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.screening import estimate_gains
from treestill._fit.growth.search import best_cut
from treestill._fit.growth.terms import LeafFit

_CUTS_PER_REGION = 5
_QUANTILES = 32


class Regions:
    def __init__(self, sample: Sample, loss: Loss, fitter: Fitter, least_rows: int) -> None:
        self._sample, self._fitter, self._least = sample, fitter, least_rows
        self._negligible = 1e-9 * loss.constant(sample).sse
        self._fitted: dict[bytes, Region] = {}

    def cuts(self, region: Region) -> list[Cut]:
        """Return the most promising cuts of a region, the best first."""
        if region.cuts is None:
            region.cuts, columns = [], self._sample.split_columns
            if region.fit.sse > self._negligible and columns:
                design = self._fitter.design(self._sample.take(region.rows), region.fit)
                for index in np.argsort(-estimate_gains(design, columns), kind="stable"):
                    if cut := best_cut(design, [columns[index]], self._least, _QUANTILES):
                        region.cuts.append(cut)
                    if len(region.cuts) == _CUTS_PER_REGION:
                        break
                region.cuts.sort(key=lambda cut: -cut.gain)
        return region.cuts

    def split(self, region: Region, cut: Cut) -> None:
        """Fit both sides, unless one is too small."""
        values = self._sample.x[region.rows, cut.column]
        goes_left = cut.goes_left(values)
        left, right = region.rows[goes_left], region.rows[~goes_left]
        if any(
            self._sample.count_real(rows) < self._least or not self._sample.weights[rows].any()
            for rows in (left, right)
        ):
            return
        sides = self.of(left, region.fit), self.of(right, region.fit)
        region.splits.setdefault(sides, cut.covering(values, goes_left))

    def of(self, rows: Indices, start: LeafFit | None) -> Region:
        key = hashlib.sha256(rows.tobytes()).digest()
        if key not in self._fitted:
            fit = self._fitter.fit(self._sample.take(rows), start)
            self._fitted[key] = Region(rows, self._sample.count_real(rows), fit)
        return self._fitted[key]
