"""The search for a card. The budget is always spent, so a split must beat the terms that it displaces."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from treestill._fit.growth.node import Cut
from treestill._fit.growth.sample import Sample
from treestill._fit.leaves.sparse.candidates import Candidates
from treestill._fit.scorecard import tuning
from treestill._fit.scorecard.card import Card, Entry
from treestill._fit.scorecard.choosing import Allowance, chosen, price_of_a_term
from treestill._fit.scorecard.problem import Place, Problem, place_of
from treestill._fit.scorecard.proposals import Proposer
from treestill._fit.scorecard.slivers import without_slivers
from treestill._fit.scorecard.solving import solved
from treestill._fit.tuning.losses import Loss

_ROUNDS_FROM_COLD = 3
_OLD_CUTS_TRIED_AGAIN = 2
_MOST_FAILED_SPLITS = 3
_MOST_KNOT_ROUNDS = 4
_WORTH_ANOTHER_ROUND = 0.95
_AS_GOOD = 0.88  # Times the best split's gain.
_LEFT_TO_TUNING = 0.3  # Of the least gain of a split.
_MANY_VALUES = 32
_MISLED = 1.5  # Times the loss.
# The best of many useless splits gains more by chance than the best of many useless terms.
_PRICE_OF_A_SPLIT = 2.0
# As multiples of the reluctance to change a term.
_RELUCTANCE_TO_SPLIT, _RELUCTANCE_TO_UNDO_A_SPLIT = 2.0, 4.0


@dataclass(frozen=True)
class Limits:
    size: int | None  # without one, the leaves share no terms
    leaves: int
    terms_in_a_leaf: int | None
    depth: int
    least_rows: int


@dataclass(frozen=True)
class Manner:
    """How closely a search looks. Gains are shares: `least_gain` of the variance, and the others of the loss."""

    knots: int
    tolerance: float  # below which a gain is not pursued
    least_gain: float  # of a term
    cuts_tried: int = 3  # in each leaf
    least_split_gain: float = 0.0
    is_real: Callable[[Card, str], bool] = lambda card, path: True  # of a split
    reluctance: float = 0.0  # what a change of terms must gain
    kept: frozenset[Entry] = frozenset()  # terms whose knots stay where they are


class Search:
    """Holds the best card so far, which is always solved, and the least-squares problem around it."""

    def __init__(self, sample: Sample, loss: Loss, limits: Limits, manner: Manner, pulse: Callable[[], None]) -> None:
        self.limits, self._sample, self._loss, self._manner, self._pulse = limits, sample, loss, manner, pulse
        self._variance = loss.constant(sample).sse
        self._gains: dict[Place, dict[Cut, float]] = {}
        self._proposer: Proposer | None = None
        self.card = Card()

    def start(self, card: Card) -> None:
        """Take over a card from other rows. One without coefficients is first fitted to the black box's own scores."""
        if len(card.coef):
            self._move_to(replace(card, loss=self._loss.total(self._sample, card.scores(self._sample.x))), True)
            fresh = self._settled(self._chosen(self.card, self.card.paths))
            # Where the classes are separable, the stand-in rests on a few rows and takes every term for chance.
            if self._loss.is_quadratic or fresh.loss <= _MISLED * self.card.loss:
                self._move_to(fresh)
            return
        model = self._loss.quadratic(self._sample)
        self._problem = Problem(self._sample, self._candidates(card), model)
        allowance = replace(self._allowance(0.0), least_change=np.inf if card.entries else 0.0)
        first = chosen(self._problem, card, card.paths, allowance, 0.0)
        self._move_to(solved(self._sample, self._loss, first, model, first.loss, self._manner.tolerance))
        self._move_to(self._settled(self.card))
        self.choose_terms(_ROUNDS_FROM_COLD)

    def choose_terms(self, rounds: int = 1) -> None:
        for _ in range(1 if self._loss.is_quadratic else rounds):
            if not self._accept(self._settled(self._chosen(self.card, self.card.paths))):
                return

    def grow(self) -> list[Card]:
        """Add the best split until none pays. Return the cards that were left behind."""
        failures, self._gains, outgrown = 0, {}, []
        while failures < _MOST_FAILED_SPLITS and len(self.card.cuts) < self.limits.leaves - 1:
            if (found := self._best_split()) is None:
                break
            before, (path, trial) = self.card, found
            tuned = self._with_moved_cuts(trial, [path], self._manner.tolerance)
            margin = _RELUCTANCE_TO_SPLIT * self._manner.reluctance
            if self._accept(self._settled(self._chosen(tuned, tuned.paths)), margin):
                outgrown.append(before)
            else:
                del self._gains[place_of(trial, path)][trial.cuts[path]]
                failures += 1
        return outgrown

    def rearrange(self) -> None:
        """Remove a split, or lift one above its parent, while that pays."""
        margin, hopeful = _RELUCTANCE_TO_UNDO_A_SPLIT * self._manner.reluctance, None
        while True:
            bar = self._bar(margin)
            trials = {
                key: self._chosen(card, card.below(path)[:7])
                for key, path, card in self._rearrangements()
                if (hopeful is None or key in hopeful) and self._is_allowed(card)
            }
            hopeful = sorted(
                (key for key in trials if self._cost(trials[key]) < bar), key=lambda k: self._cost(trials[k])
            )
            if not hopeful:
                return
            best = trials[hopeful.pop(0)]
            self._accept(self._settled(self._chosen(best, best.paths)), margin)

    def shrink(self, size: int) -> None:
        """Move to the best card of a smaller size."""
        self.limits, card = replace(self.limits, size=size), self.card
        while len(card.cuts) > size:
            twigs = [path for path in card.cuts if len(card.leaves(path)) == 2]
            card = min((self._chosen(card.without_cut(path, "l"), [path]) for path in twigs), key=self._cost)
        while True:
            card = self._chosen(card, card.paths)
            twigs = [path for path in card.cuts if len(card.leaves(path)) == 2]
            pruned = [self._chosen(self._without_smaller_side(card, path), [path]) for path in twigs]
            if (best := min([card, *pruned], key=self._cost)) is card:
                break
            card = best
        if card.size or self._loss.is_quadratic:
            self._move_to(self._settled(card))
        else:
            self.start(Card())

    def move_cuts(self, slack: float = 0.0) -> None:
        """A threshold with fewer digits may add the share `slack` to the loss."""
        least_gain = max(self._manner.tolerance / 10, _RELUCTANCE_TO_UNDO_A_SPLIT * self._manner.reluctance)
        moved = self._with_moved_cuts(self.card, sorted(self.card.cuts), least_gain, slack)
        if moved is not self.card:
            self._accept(self.solved(moved), -slack * len(moved.cuts))

    def move_knots(self) -> None:
        for _ in range(_MOST_KNOT_ROUNDS):
            card, model, kept = self.card, self._problem.model, self._manner.kept
            moved = tuning.with_moved_steps(self._sample, self._loss, card, self._scores, kept)
            moved = tuning.with_moved_hinges(self._sample, moved, model, kept)
            allowed = set(without_slivers(self._sample, moved).entries)
            pairs = zip(moved.entries, card.entries, strict=True)
            moved = moved.with_entries(new if new in allowed else old for new, old in pairs)
            if moved.entries == card.entries:
                return
            self._accept(self.solved(moved), -self._manner.tolerance / 10, True)
            if self.card.loss < _WORTH_ANOTHER_ROUND * card.loss:
                self.choose_terms()  # Some may only have made up for a misplaced knot.
            if self.card.loss >= _WORTH_ANOTHER_ROUND * card.loss:
                return

    def mend(self) -> None:
        """Replace the terms that moving cuts and knots have left on slivers."""
        if (card := without_slivers(self._sample, self.card)) is not self.card:
            self._move_to(self.solved(card))
            self._accept(self.solved(without_slivers(self._sample, self._settled(self._chosen(card, card.paths)))))

    def solved(self, card: Card) -> Card:
        """Fit the coefficients of a card that is close to the search's own."""
        return solved(self._sample, self._loss, card, self._problem.model, self.card.loss, self._manner.tolerance)

    def _best_split(self) -> tuple[str, Card] | None:
        """Try the cuts of new leaves, and again the best of those tried before."""
        card, bar = self.card, self._bar(_RELUCTANCE_TO_SPLIT * self._manner.reluctance)
        leaves = {leaf: place_of(card, leaf) for leaf in card.leaves() if len(leaf) < self.limits.depth}
        old = [(gain, leaf, cut) for leaf, place in leaves.items() for cut, gain in self._gains.get(place, {}).items()]
        tries = [(leaf, cut) for _, leaf, cut in sorted(old, key=lambda known: -known[0])[:_OLD_CUTS_TRIED_AGAIN]]
        for leaf, place in leaves.items():
            if place not in self._gains:
                self._gains[place] = {}
                tries += [(leaf, cut) for cut in self._proposals(leaf)]
        trials = []
        for leaf, cut in tries:
            if self._is_allowed(split := card.with_cut(leaf, cut)):
                trial = self._chosen(split, [leaf + "l", leaf + "r"])
                gain = self._gains[leaves[leaf]][cut] = bar - self._cost(trial)
                trials.append((gain, leaf, trial))
        best, leaf, trial = max(trials, key=lambda tried: tried[0], default=(0.0, "", card))
        price = self._manner.least_split_gain * card.loss
        if not trials or best + _LEFT_TO_TUNING * price <= 0:
            return None
        if price:
            # Chance decides between splits that gain about as much. A fixed order lets other rows give the same tree.
            tied = (own for gain, at, own in trials if at == leaf and gain + price >= _AS_GOOD * (best + price))
            trial = min(tied, key=lambda own: self._plainness(own.cuts[leaf]))
        return leaf, trial

    def _plainness(self, cut: Cut) -> tuple[int, int]:
        """The fewer values a feature has, the fewer places there are for its cut."""
        return min(len(np.unique(self._sample.x[:, cut.column])), _MANY_VALUES), cut.column

    def _proposals(self, leaf: str) -> list[Cut]:
        card, model, rows = self.card, self._problem.model, self._problem.rows(self.card, leaf)
        self._proposer = self._proposer or Proposer(self._sample, self.limits.least_rows)
        residuals = model.target[rows] - self._scores[rows] @ np.linalg.inv(model.back)
        terms = [card.entries[index].term for index in card.held_by(leaf)]
        price = max(self._price(), 0.2 * card.loss / max(card.size, 1))
        cuts = self._proposer.cuts(rows, terms, card.fill, residuals, model.weight[rows], price)
        best = [cut for _, cut in cuts[: self._manner.cuts_tried]]
        # A proposal sends missing numbers with the median, which is only a guess.
        gapped = (cut for cut in best[:2] if np.isfinite(cut.threshold or 0) and self._sample.has_missing[cut.column])
        return [*best, *(replace(cut, missing_left=not cut.missing_left) for cut in gapped if not cut.left_levels)]

    def _rearrangements(self) -> Iterator[tuple[object, str, Card]]:
        card = self.card
        for path, cut in card.cuts.items():
            yield (cut,), path, self._without_smaller_side(card, path)
            if path:
                for inner in "lr":
                    yield (cut, inner), path[:-1], card.rotated(path[:-1], path[-1], inner)

    def _without_smaller_side(self, card: Card, path: str) -> Card:
        heir = max("lr", key=lambda side: (len(card.leaves(path + side)), len(self._problem.rows(card, path + side))))
        return card.without_cut(path, heir)

    def _is_allowed(self, card: Card) -> bool:
        leaves = [(leaf, self._problem.rows(card, leaf)) for leaf in card.leaves()]
        return all(
            len(leaf) <= self.limits.depth
            and self._sample.count_real(rows) >= self.limits.least_rows
            and self._sample.weights[rows].any()
            for leaf, rows in leaves
        )

    def _with_moved_cuts(self, card: Card, paths: list[str], share: float, slack: float = 0.0) -> Card:
        least_gain, slack = share * self.card.loss, slack * self.card.loss
        return tuning.with_moved_cuts(self._sample, self._loss, card, paths, self.limits.least_rows, least_gain, slack)

    def _chosen(self, card: Card, open_paths: list[str]) -> Card:
        self._pulse()
        return chosen(self._problem, card, open_paths, self._allowance(self.card.loss), self.card.loss)

    def _settled(self, card: Card) -> Card:
        """From the terms that were chosen for the stand-in, to a card with plain sets and its true loss."""
        plain = tuning.with_plain_sets(self._sample, card)
        if plain is card and self._loss.is_quadratic:
            return replace(card, loss=self._loss.total(self._sample, card.scores(self._sample.x)))
        return self.solved(plain)

    def _accept(self, card: Card, margin: float = 0.0, has_new_knots: bool = False) -> bool:
        if not self._cost(card) < self._cost(self.card) - margin * self.card.loss:
            return False
        one, other = ({path: cut.column for path, cut in own.cuts.items()} for own in (card, self.card))
        if one != other and not all(self._manner.is_real(card, path) for path in card.cuts):
            return False
        self._move_to(card, has_new_knots)
        return True

    def _move_to(self, card: Card, has_new_knots: bool = False) -> None:
        self.card, self._scores = card, card.scores(self._sample.x)
        if has_new_knots or not self._loss.is_quadratic:
            candidates = self._candidates(card) if has_new_knots else self._problem.candidates
            self._problem = Problem(self._sample, candidates, self._loss.quadratic(self._sample, self._scores))
        self._problem.forget_all_but(card)

    def _candidates(self, card: Card) -> Candidates:
        return Candidates(self._sample, self._manner.knots, [entry.term for entry in card.entries])

    def _allowance(self, loss: float) -> Allowance:
        least_change = max(self._manner.tolerance / 3, self._manner.reluctance) * loss
        least_gain = self._manner.least_gain * self._variance
        return Allowance(self.limits.size, self.limits.terms_in_a_leaf, least_gain, least_change)

    def _price(self) -> float:
        return price_of_a_term(self._problem, self._allowance(0.0), self.card.loss)

    def _cost(self, card: Card) -> float:
        split = max(_PRICE_OF_A_SPLIT * self._price(), self._manner.least_split_gain * self.card.loss)
        return card.loss + self._price() * len(card.entries) + split * len(card.cuts)

    def _bar(self, margin: float) -> float:
        """Return the cost that a trial must beat, in the stand-in's terms."""
        unchanged = replace(self._allowance(0.0), least_change=np.inf)
        same = chosen(self._problem, self.card, [], unchanged, self.card.loss)
        return self._cost(same) - max(margin, self._manner.tolerance / 3) * self.card.loss
