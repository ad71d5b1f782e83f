"""Chooses a leaf's terms by weighted least squares: it adds, drops and exchanges them while that pays."""

import sys
from collections.abc import Sequence

import numpy as np

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.terms import LeafFit, Term
from treestill._fit.leaves.sparse.candidates import Candidates
from treestill._fit.leaves.sparse.moves import NO_SLOT, Prices, best_move
from treestill._fit.leaves.sparse.products import inner_products, squared_norms, term_products
from treestill._fit.leaves.sparse.updating import Fit, enter, leave
from treestill._tree.document import KNOTTED_BASES

READABLE_TERMS = 10
_MOST_TERMS = 300
# What is left below this share of the variance is the rounding of a float32 model.
EXACT_FIT = 1e-11
# Terms whose variances add up to the target's cost this share of the error. Terms that cancel add up to far more.
_RIDGE = 0.003
# A candidate is refused if the chosen terms leave less than this share of its variance.
LEAST_OWN_SHARE = 0.01
# The best of many useless candidates gains about this many rows' squared error.
CHANCE_GAIN = 6.0
# What a knot, a set of levels or one more feature must gain over the plain choice, as a share of the error.
_PLAINNESS = 1e-3
_LEAST_PROGRESS = 1e-3  # of an exchange, as a share of the error


def select_terms(candidates: Candidates, target: Floats, weight: Floats, terms: int) -> LeafFit:
    """Return the fit to the (rows, targets) `target`, with at most so many terms."""
    selection = _Selection(candidates, target, weight, terms)
    # The ridge follows the error, so that an exact fit stays exact. This finds out how large that is.
    selection.restart([], 0.0)
    selection.improve()
    selection.restart(selection.terms, ridge_share(selection.sse, selection.total))
    selection.improve()
    return selection.result()


def ridge_share(error: float, total: float) -> float:
    """Return the ridge, as a share of each term's own variance, for a fit that leaves `error` of `total`."""
    return _RIDGE * min(error / total, 1.0) if total > 0 else 0.0


class _Selection:
    def __init__(self, candidates: Candidates, target: Floats, weight: Floats, terms: int) -> None:
        self._candidates, self._weight = candidates, weight
        self._rows = candidates.layout, candidates.cells, candidates.values
        self._slots = 1 + min(terms, candidates.count, _MOST_TERMS)
        self._targets = slice(candidates.count, candidates.count + target.shape[1])
        self._total_weight = float(weight.sum())
        self._centre = target[0] + weight @ (target - target[0]) / self._total_weight  # exact for a constant
        self._target = target - self._centre
        self.total = float((weight @ self._target**2).sum())
        self._effective_rows = 1 / float(np.square(weight / self._total_weight).sum())

        self._products: dict[Term, tuple[int, Indices, Floats, float]] = {}
        self._pull = np.empty((target.shape[1], candidates.count))
        for column, into in zip(self._target.T, self._pull, strict=True):
            inner_products(*self._rows, weight * column, into)
        self._sums = np.zeros(self._targets.stop)
        inner_products(*self._rows, weight, self._sums)
        self._norms = squared_norms(*self._rows, weight)
        self._variances = np.maximum(self._norms - self._sums[: candidates.count] ** 2 / self._total_weight, 0.0)

    def restart(self, terms: Sequence[Term], ridge: float) -> None:
        """Start from those of `terms` that are independent. `ridge` is a share of each term's own variance."""
        slots, overlap = self._slots, LEAST_OWN_SHARE + 2 * ridge
        self._fit = Fit(
            products=np.zeros((slots, self._targets.stop + slots)),
            solved=np.zeros((slots, self._targets.stop + slots)),
            free=self._norms + ridge * self._variances,
            floor=np.where(self._norms > 0, overlap * self._variances + 1e-9 * self._norms, np.inf),
            pull=self._pull.copy(),
            groups=np.full(slots, -1),
            variances=np.zeros(slots),
            weight=self._total_weight,
            ridge=ridge,
            overlap=overlap,
        )
        self._terms: dict[int, Term] = {}
        self._empty, self._is_ornate = list(range(slots - 1, 0, -1)), np.zeros(slots)
        enter(self._fit, 0, np.empty(0, dtype=np.int64), self._sums, self._total_weight, 0.0)
        for term in terms[: slots - 1]:
            self._add(term)

    @property
    def sse(self) -> float:
        """The weighted sum of squared residuals, plus the ridge."""
        explained = np.vdot(self._fit.products[:, self._targets], self._fit.solved[:, self._targets])
        return max(self.total - float(explained), EXACT_FIT * self.total)

    @property
    def terms(self) -> list[Term]:
        return list(self._terms.values())

    def result(self) -> LeafFit:
        slots, solved, terms = list(self._terms), self._fit.solved[:, self._targets], self.terms
        fill = self._candidates.fill
        centres = np.array([fill[term.column] if term.basis == "linear" else 0.0 for term in terms])
        intercept = self._centre + solved[0] - centres @ solved[slots]
        return LeafFit(terms, fill, intercept, solved[slots], self.sse, 1.0 + len(terms))

    def improve(self) -> None:
        """Make the best move until none pays. Terms are exchanged only once none can be added."""
        layout = self._candidates.layout
        for _ in range(5 * (self._slots - 1)):
            loss, has_room = self.sse, bool(self._empty)
            prices = self._prices(loss)
            profit, slot, group, members = best_move(self._fit, layout, prices, has_room, not has_room)
            if has_room and profit <= 0:
                profit, slot, group, members = best_move(self._fit, layout, prices, False, True)
            if profit <= (_LEAST_PROGRESS * loss if slot != NO_SLOT and group >= 0 else 0.0):
                return
            if slot != NO_SLOT:
                leave(self._fit, slot)
                del self._terms[slot]
                self._empty.append(slot)
            if group >= 0 and not self._add(self._candidates.term(group, members)):
                return

    def _prices(self, loss: float) -> Prices:
        chance = CHANCE_GAIN * (0.3 + 0.7 / len(self._pull)) * loss / self._effective_rows
        plain = max(chance, EXACT_FIT * self.total, sys.float_info.min)
        extra = max(plain / 4, _PLAINNESS * loss * min(1.0, READABLE_TERMS / self._slots))
        return Prices(plain, extra, self._candidates.is_knotted, self._is_ornate)

    def _add(self, term: Term) -> bool:
        if term not in self._products:
            group, members = self._candidates.members(term)
            products, norm = term_products(*self._rows, group, members, self._weight, self._target)
            self._products[term] = group, members, products, norm
        (group, members, products, norm), slot = self._products[term], self._empty[-1]
        variance = max(norm - float(self._sums[members].sum()) ** 2 / self._total_weight, 0.0)
        if not enter(self._fit, slot, members, products, norm, variance):
            return False
        self._fit.groups[slot], self._terms[self._empty.pop()] = group, term
        self._is_ornate[slot] = len(members) > 1 or term.basis in KNOTTED_BASES
        return True
