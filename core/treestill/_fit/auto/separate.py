"""`auto` with a model of its own in each leaf: grow on part of the rows, choose a size, and finish on all of them."""

from treestill._base.config import Config
from treestill._fit.auto import finish
from treestill._fit.auto.leaves import Fitter, NamedFitter, SparseFitter
from treestill._fit.auto.plans import Plan
from treestill._fit.auto.polish import readable, refined
from treestill._fit.auto.search import Search
from treestill._fit.growth.grower import Progress
from treestill._fit.growth.node import Node
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit
from treestill._fit.leaves.catalogue import leaf_model
from treestill._fit.leaves.sparse.selection import READABLE_TERMS, Budget
from treestill._fit.tuning.losses import Loss
from treestill._fit.tuning.sizing import CLOSE_IF_FREE, CLOSE_IF_SET, CurvePoint, Recipe, Validation, reason_to_stop

READABLE_LEAVES = 8
_SEARCH_SHARE_OF_THE_TIME = 0.5
# Where the size is ours to choose, a term must earn more than where the user has allowed it.
_TERM_GAIN_IF_FREE, _TERM_GAIN_IF_SET = 3e-5, 1e-7  # as shares of the variance
_CLARITY_IF_FREE, _CLARITY_IF_SET = 0.15, 0.003  # the share of a leaf's error that disjoint sets of levels may add
# Knots per feature, Gauss-Newton rounds, and the share of the loss below which a gain is not pursued.
_ROUGH, _FINE = (16, 1, 3e-3), (32, 2, 2e-4)


class SeparateLeaves:
    def __init__(
        self, sample: Sample, validation: Validation, config: Config, recipe: Recipe, progress: Progress
    ) -> None:
        self.sample, self.config, self.recipe, self.progress = sample, config, recipe, progress
        self.max_leaves, self.least = config.max_leaves or READABLE_LEAVES, config.min_samples_leaf or 1
        self.loss, self.validation = Loss(sample), validation

    def grow(self) -> tuple[Node, list[CurvePoint]]:
        plans = self._search()
        chosen = self._choose(plans)
        curve = [self.validation.curve_point(plan.to_node(), plan is chosen) for plan in plans]
        root = chosen.to_node()
        self._finish(root)
        return root, curve

    def _search(self) -> list[Plan]:
        rows = self.validation.search
        fitter = self._fitter(rows, *_ROUGH)
        limits = {"max_leaves": self.max_leaves, "min_samples_leaf": self.validation.leaf_size(self.least)}
        search = Search(
            rows,
            self.loss,
            fitter,
            # With its knots in their true places, so that no split is spent on mending one.
            self._refined(rows, fitter.fit(rows, None), fitter),
            self.config.model_copy(update=limits),
            self.recipe.search_effort,
            lambda share: self.progress(_SEARCH_SHARE_OF_THE_TIME * share),
        )
        search.improve(self.max_leaves)
        return search.plans()

    def _fitter(self, sample: Sample, knots: int, rounds: int, tolerance: float) -> Fitter:
        if self.config.leaf != "sparse":
            return NamedFitter(self.loss, leaf_model(self.config))
        terms, gain = self.config.max_terms, _TERM_GAIN_IF_SET
        if terms is None:
            terms, gain = READABLE_TERMS, _TERM_GAIN_IF_FREE
        budget = Budget(terms, gain * self.loss.constant(sample).sse, tolerance if self.recipe.exchanges_terms else 1.0)
        return SparseFitter(self.loss, budget, knots, rounds * self.recipe.fits_probabilities, tolerance)

    def _refined(self, sample: Sample, fit: LeafFit, fitter: Fitter) -> LeafFit:
        return refined(sample, fit, fitter) if self.recipe.refines and isinstance(fitter, SparseFitter) else fit

    def _choose(self, plans: list[Plan]) -> Plan:
        measured = (self.validation.unexplained(plan.to_node()) for plan in plans)
        # Thousands of rows without noise judge a leaf that the user has allowed better than a few validation rows.
        trusts_the_search = self.config.max_leaves and len(self.sample.x) > self.sample.n_real
        shares = [] if trusts_the_search else [share for share in measured if share is not None]
        total = self.loss.constant(self.validation.search).sse or 1.0
        closeness = CLOSE_IF_FREE if self.config.max_leaves is None else CLOSE_IF_SET
        return closeness.smallest(plans, shares or [plan.loss / total for plan in plans])

    def _finish(self, root: Node) -> None:
        sample, fitter = self.sample, self._fitter(self.sample, *_FINE)
        finish.reroute(sample, root, sample.all_rows, self.least)
        leaves = root.leaves()
        if self.recipe.refines and root.children:
            for leaf in leaves:
                self.progress(_SEARCH_SHARE_OF_THE_TIME)
                leaf.fit = fitter.fit(sample.take(leaf.rows), leaf.fit)
            finish.retune(sample, self.loss, root, self.least)
        clarity = _CLARITY_IF_FREE if self.config.max_terms is None else _CLARITY_IF_SET
        for done, leaf in enumerate(leaves):
            self.progress(_SEARCH_SHARE_OF_THE_TIME + (1 - _SEARCH_SHARE_OF_THE_TIME) * done / len(leaves))
            own = sample.take(leaf.rows)
            leaf.fit = self._refined(own, fitter.fit(own, leaf.fit), fitter)
            if isinstance(fitter, SparseFitter):
                leaf.fit = readable(own, leaf.fit, fitter, clarity)
            leaf.stop(reason_to_stop(leaf, len(leaves), self.config, self.max_leaves))
