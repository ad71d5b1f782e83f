"""GUIDE (Loh): SLIM, with the feature chosen first by tests on the residuals' signs."""

import math
from functools import cached_property

import numpy as np

from treestill._base.arrays import Floats
from treestill._fit.algorithms.p_values import adjust_bonferroni, feature_tests
from treestill._fit.algorithms.scores import residual_directions
from treestill._fit.algorithms.sign_tests import MOST_SIGNS, Results, SignTests
from treestill._fit.algorithms.slim import Slim
from treestill._fit.growth.design import Design
from treestill._fit.growth.node import Cut, Node
from treestill._fit.growth.search import gain_of

_RESAMPLES = 50
# The factor is a property of the tests under independence, which more rows than this hardly change.
_MOST_ROWS_RESAMPLED = 5000
_FACTORS = np.arange(5, 51) / 10
_LEAST_ROWS_AT_THE_MEAN = 10


class Guide(Slim):
    def choose_cut(self, node: Node, design: Design) -> Cut | None:
        rows = node.rows[: node.n_real]
        tests = SignTests(self.sample, rows)
        columns, count = tests.columns, tests.candidates
        # Synthetic rows would count as evidence, be it only through the fit that leaves the residuals.
        real = design if len(rows) == len(node.rows) else Design(self.sample, rows, design.terms)
        if not count or real.is_exact:
            return None
        results = tests.run(residual_directions(real, MOST_SIGNS))
        z = np.where(tests.numeric_only, self.bootstrap_factor, 1.0) * results.z

        winner = int(z[:count].argmax())
        if len(z) > count and z[count:].max() >= z[winner]:
            winner = count + int(z[count:].argmax())
        self._record(node, tests, results, winner)
        first, second = tests.members[winner]
        if first == second or second >= count:
            return self.search(design, [columns[first]])
        return self.search(design, [self._one_of(real, [columns[first], columns[second]], z[[first, second]])])

    @cached_property
    def bootstrap_factor(self) -> float:
        """What to multiply numeric tests by, so that numbers win their fair share when nothing matters."""
        sample, random = self.sample, np.random.default_rng(self.config.seed)
        rows = np.sort(random.permutation(sample.n_real)[:_MOST_ROWS_RESAMPLED])
        tests = SignTests(sample, rows)
        is_numeric = tests.numeric_only[: tests.candidates]
        if is_numeric.all() or not is_numeric.any():
            return 1.0
        design = self.leaf.design(sample, rows)
        basis = design.matrix[:, : design.width] @ design.whitener
        signs = 1 if design.is_exact else residual_directions(design, MOST_SIGNS).shape[1]
        target = sample.target[rows] - design.target_centre
        target = np.linalg.svd(target, full_matrices=False)[0][:, :signs] if target.shape[1] > 1 else target
        wins = np.zeros(len(_FACTORS))
        for _ in range(_RESAMPLES):
            drawn = random.choice(target, len(target)) * design.matrix[:, :1]
            z = tests.run(drawn - basis @ (basis.T @ drawn)).z
            wins += _FACTORS * z[tests.numeric_only].max() >= z[~tests.numeric_only].max()
        return fair_factor(wins / _RESAMPLES, float(is_numeric.mean()))

    def _one_of(self, design: Design, pair: list[int], curvature: Floats) -> int:
        """Return the member of an interacting pair to split on."""
        categorical = [column for column in pair if self.sample.n_levels[column]]
        if len(categorical) == 1:
            return categorical[0]
        if categorical:
            return pair[curvature.argmax()]
        gains = np.array([self._gain_at_mean(design, column) for column in pair])
        return pair[gains.astype(np.float32).argmax() if gains.max() >= 0 else curvature.argmax()]

    def _gain_at_mean(self, design: Design, column: int) -> float:
        values = self.sample.x[design.rows, column]
        left = values <= np.nanmean(values)
        smaller = min(np.count_nonzero(left), np.count_nonzero(~left))
        return gain_of(design, left) / design.sse if smaller >= _LEAST_ROWS_AT_THE_MEAN else -1.0

    def _record(self, node: Node, tests: SignTests, results: Results, winner: int) -> None:
        names = [self.sample.schema.features[column]["name"] for column in tests.columns]
        adjusted, count = adjust_bonferroni(results.log_p, len(results.log_p)), tests.candidates
        evidence = node.evidence
        evidence["tests"] = feature_tests(names[:count], results.statistics[:count], adjusted[:count])
        evidence["test"] = "curvature" if winner < count else "interaction"
        evidence["statistic"] = float(results.statistics[winner])
        evidence["p_value"], evidence["log_p_value"] = math.exp(adjusted[winner]), float(adjusted[winner])
        if winner >= count:
            evidence["pair"] = [names[place] for place in tests.members[winner]]
        if node.parent is None:
            evidence["bootstrap_factor"] = self.bootstrap_factor


def fair_factor(wins: Floats, fair_share: float) -> float:
    """Return the factor at which numbers' share of `wins`, given for each factor, first reaches `fair_share` from 1."""
    if wins[_FACTORS == 1] > fair_share:
        return float(_FACTORS[wins <= fair_share].max(initial=_FACTORS[0]))
    return float(_FACTORS[wins >= fair_share].min(initial=_FACTORS[-1]))
