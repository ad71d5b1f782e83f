"""The sets of rows that the search has fitted a leaf to. Each is fitted once, however it is reached."""

import hashlib
from collections.abc import Sequence

import numpy as np

from treestill._base.arrays import Indices
from treestill._fit.auto.leaves import Fitter
from treestill._fit.auto.plans import Region
from treestill._fit.growth.node import Cut
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.screening import estimate_gains
from treestill._fit.growth.search import best_cut
from treestill._fit.growth.terms import LeafFit
from treestill._fit.tuning.losses import Loss

_CUTS_PER_REGION = 5
_QUANTILES = 32
_OVERHEAD_ROWS = 2000


class Regions:
    """`work` counts the rows gone through. It is never timed, so that the tree does not depend on the machine."""

    def __init__(self, sample: Sample, loss: Loss, fitter: Fitter, least_rows: int) -> None:
        self.work = 0.0
        self._sample, self._fitter, self._least = sample, fitter, least_rows
        self._negligible = 1e-9 * loss.constant(sample).sse
        self._fitted: dict[bytes, Region] = {}

    def cuts(self, region: Region) -> list[Cut]:
        """Return the most promising cuts of a region, the best first."""
        if region.cuts is None:
            region.cuts, columns = [], self._sample.split_columns
            if region.fit.sse > self._negligible and columns:
                self.work += len(region.rows) + _OVERHEAD_ROWS
                design = self._fitter.design(self._sample.take(region.rows), region.fit)
                for index in np.argsort(-estimate_gains(design, columns), kind="stable"):
                    if cut := best_cut(design, [columns[index]], self._least, _QUANTILES):
                        region.cuts.append(cut)
                    if len(region.cuts) == _CUTS_PER_REGION:
                        break
                region.cuts.sort(key=lambda cut: -cut.gain)
        return region.cuts

    def split(self, region: Region, cut: Cut, starts: Sequence[LeafFit] = ()) -> tuple[Region, Region] | None:
        """Fit both sides, unless one is too small."""
        values = self._sample.x[region.rows, cut.column]
        goes_left = cut.goes_left(values)
        left, right = region.rows[goes_left], region.rows[~goes_left]
        if any(
            self._sample.count_real(rows) < self._least or not self._sample.weights[rows].any()
            for rows in (left, right)
        ):
            return None
        one, other = starts or (region.fit, region.fit)
        sides = self.of(left, one), self.of(right, other)
        if sides not in region.splits:
            region.add_split(sides, cut.covering(values, goes_left))
        return sides

    def of(self, rows: Indices, start: LeafFit | None) -> Region:
        key = hashlib.sha256(rows.tobytes()).digest()
        if key not in self._fitted:
            self.work += len(rows) + _OVERHEAD_ROWS
            fit = self._fitter.fit(self._sample.take(rows), start)
            self._fitted[key] = Region(rows, self._sample.count_real(rows), fit)
        return self._fitted[key]
