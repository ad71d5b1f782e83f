"""How `auto` fits the leaf of a region, and on what it searches that region's splits."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from treestill._base.arrays import Floats
from treestill._fit.growth.design import Design
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit, Term, term_values
from treestill._fit.leaves.base import LeafModel
from treestill._fit.leaves.sparse.candidates import Candidates
from treestill._fit.leaves.sparse.selection import Budget, ridge_share, select_terms
from treestill._fit.tuning.descent import minimise
from treestill._fit.tuning.losses import CAUTION, Loss, Quadratic

_ROUNDS_FROM_COLD = 2
_MOST_FAILED_ROUNDS = 2
_MOST_SPARE_SLOPES = 12


class Fitter(Protocol):
    """Both methods take a sample of just the region's rows."""

    def fit(self, sample: Sample, start: LeafFit | None) -> LeafFit:
        """Return the leaf, with its loss as `sse`. `start` is the leaf of an overlapping region."""

    def design(self, sample: Sample, fit: LeafFit) -> Design: ...


@dataclass(frozen=True)
class NamedFitter:
    """Any leaf model of the published algorithms."""

    loss: Loss
    leaf: LeafModel

    def fit(self, sample: Sample, start: LeafFit | None) -> LeafFit:
        model = self.loss.quadratic(sample)
        fit = model.on_scores(self.leaf.fit(self.leaf.design(model.of(sample), sample.all_rows)))
        return self.loss.measured(sample, fit)

    def design(self, sample: Sample, fit: LeafFit) -> Design:
        used = [term for term, coef in zip(fit.terms, fit.coef, strict=True) if coef.any()]
        return Design(self.loss.quadratic(sample).of(sample), sample.all_rows, used, fit.fill)


@dataclass(frozen=True)
class SparseFitter:
    """A classifier's terms are chosen again in each of `rounds` Gauss-Newton rounds; with 0, on the log-odds."""

    loss: Loss
    budget: Budget
    knots: int
    rounds: int
    tolerance: float

    def fit(self, sample: Sample, start: LeafFit | None) -> LeafFit:
        terms, rounds = start.terms if start else [], self.rounds
        candidates = Candidates(sample, self.knots, terms)
        if self.loss.is_quadratic or start is None or not rounds:
            model = self.loss.quadratic(sample)
            start = model.on_scores(select_terms(candidates, model.target, model.weight, self.budget, terms)[0])
            if self.loss.is_quadratic:
                return start
            rounds += _ROUNDS_FROM_COLD * bool(rounds)
        return min(self._descend(sample, candidates, start, rounds), self.loss.constant(sample), key=self._cost)

    def design(self, sample: Sample, fit: LeafFit) -> Design:
        """The leaf's terms, and slopes that it lacks, as each side may find a use for them."""
        scores = fit.scores(sample.x, sample.all_rows) if self.rounds and not self.loss.is_quadratic else None
        spare = [Term(j) for j in sample.leaf_columns if not sample.n_levels[j] and Term(j) not in fit.terms]
        terms = fit.terms + (spare[:_MOST_SPARE_SLOPES] if self.budget.terms else [])
        return Design(self.loss.quadratic(sample, scores).of(sample), sample.all_rows, terms, fit.fill or None)

    def refit(self, sample: Sample, fit: LeafFit, terms: list[Term]) -> LeafFit:
        """Return the leaf with these terms, which are close to those of `fit`, in place of its own."""
        if not terms:
            return self.loss.constant(sample)
        scores = fit.scores(sample.x, sample.all_rows) if self.rounds and not self.loss.is_quadratic else None
        model = self.loss.quadratic(sample, scores)
        design = Design(model.of(sample), sample.all_rows, terms, fit.fill)
        gram, kept = design.gram, design.kept
        variances = gram.diagonal()[: design.width] - gram[0, : design.width] ** 2 / gram[0, 0]
        ridge = ridge_share(design.sse if model.loss is None else model.loss, design.total) * np.maximum(variances, 0.0)
        scale = np.sqrt(gram.diagonal()[kept])[:, None]
        system = (gram[np.ix_(kept, kept)] + np.diag(ridge[kept])) / scale / scale.T
        solution = np.zeros((design.width, model.target.shape[1]))
        solution[kept] = np.linalg.solve(system, gram[kept, design.width :] / scale) / scale
        fit, used = model.on_scores(design.leaf(solution, len(kept))), kept[1:] - 1
        fit = replace(fit, terms=[terms[index] for index in used], coef=fit.coef[used])
        if scores is None:
            return self.loss.measured(sample, fit)
        return self._settle(sample, fit, model, ridge[1:][used])[0]

    def _settle(self, sample: Sample, fit: LeafFit, model: Quadratic, ridge: Floats) -> tuple[LeafFit, Floats]:
        """Return a classifier's leaf with the coefficients that fit its probabilities best, and its scores."""
        assert model.curvatures is not None and model.loss is not None
        values, forth = term_values(fit.terms, fit.fill, sample.x, sample.all_rows), np.linalg.inv(model.back)
        ridge, unit = np.outer(ridge, (forth**2).sum(axis=1)), max(model.loss, 1e-30)
        fit, scores = minimise(sample, self.loss, fit, values, model.curvatures, ridge, unit, self.tolerance)
        if sample.link != "softmax":
            return fit, scores
        centred = replace(
            fit, intercept=fit.intercept - fit.intercept.mean(), coef=fit.coef - fit.coef.mean(1)[:, None]
        )
        return centred, scores - scores.mean(axis=1, keepdims=True)

    def _descend(self, sample: Sample, candidates: Candidates, start: LeafFit, rounds: int) -> LeafFit:
        scores = start.scores(sample.x, sample.all_rows)
        best, caution, failures = replace(start, sse=self.loss.total(sample, scores)), CAUTION, 0
        while rounds and failures < _MOST_FAILED_ROUNDS:
            model = self.loss.quadratic(sample, scores, caution)
            fit, ridge = select_terms(candidates, model.target, model.weight, self.budget, best.terms, model.loss)
            fit, new_scores = self._settle(sample, model.on_scores(fit), model, ridge)
            progress = self._cost(best) - self._cost(fit)
            if progress > 0:
                best, scores, rounds = fit, new_scores, rounds - 1
            else:
                caution, failures = 10 * caution, failures + 1
            if -self.tolerance * best.sse < progress < 10 * self.tolerance * best.sse:
                break
        return best

    def _cost(self, fit: LeafFit) -> float:
        return fit.sse + self.budget.least_gain * len(fit.terms)
