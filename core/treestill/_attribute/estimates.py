"""Joins the proxy's Shapley values, the walks and the black box's output into effects with standard errors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treestill._base.arrays import Floats, Mask

# What distillation measured counts as much as this many of a row's own walks, and of its own gaps.
_PRIOR_WALKS, _PRIOR_GAPS = 3.0, 2.0
# The part of the proxy's error that grows with the effect itself, and with the row's other effects.
_WITH_OWN_EFFECT, _WITH_ALL_EFFECTS = 0.25, 0.25
_ORDINARY_GAPS = 4.0  # Times their mean square.
# A squared gap is wild past both of these: times their mean square, and times the effects'.
_WILD_GAPS, _WILD_EFFECTS = 25.0, 0.25
_SHARING_A_MISS = 4
# The variance that a strange cell adds, in mean squared effects: of its own feature, of all, and to each other one.
_STRANGE_EFFECTS, _STRANGE_WHOLE, _BESIDE_STRANGE = 2.0, 0.1, 0.3
_SKEW = 1.3  # A few walks carry most of an unfamiliar row's effects, so their own spread understates its error.
_UNMET = 3.0
_TINY = 1e-300


@dataclass(frozen=True)
class Calibration:
    """Mean squares over rows that the proxy was not fitted to. All but `gap` are (features, scores)."""

    effect: Floats  # of the proxy's Shapley values
    bias: Floats  # of their errors
    noise: Floats  # of one pair of walks about its mean
    gap: Floats  # (scores,): of the black box less the proxy

    def variances(self, effects: Floats, novelty: Floats) -> Floats:
        """Return the squared errors to expect of (rows, features, scores) effects, from the proxy alone.

        A value's (rows, features) `novelty` is the share of its effect that is a guess.
        """
        squares = effects * effects
        own = squares / (self.effect + self.bias + _TINY)
        overall = squares.sum(axis=1, keepdims=True) / (self.effect.sum(axis=0) + _TINY)
        size = 1 - _WITH_OWN_EFFECT - _WITH_ALL_EFFECTS + _WITH_OWN_EFFECT * own + _WITH_ALL_EFFECTS * overall
        return self.bias * size + np.square(novelty)[..., None] * (squares + self.effect)

    def corrected(self, variances: Floats, residuals: Floats) -> tuple[Floats, Floats]:
        """Return a row's (features, scores) corrections and what remains of its variances, given its walks.

        The walks' mean is shrunk towards the proxy, the more so the fewer and the noisier they are.
        """
        mean, noise = residuals.mean(axis=0), self._noise_of(residuals)
        doubt = noise / len(residuals)
        # A feature whose walks are noisy here, or plainly far from zero, is one that the proxy has wrong here.
        expected = variances * np.sqrt((noise + _TINY) / (self.noise + _TINY)).clip(max=1e6)
        prior = np.maximum(expected, mean * mean - 3 * doubt)
        trust = prior / (prior + doubt + _TINY)
        return trust * mean, trust * doubt

    def given_gaps(self, variances: Floats, novelty: Floats, gaps: Floats) -> Floats:
        """Revise variances by how far the proxy missed the (rows, scores) outputs. A new value explains a wide miss."""
        squares, is_new = (gaps * gaps)[:, None], novelty[..., None] > 0
        excess = np.maximum(squares - _ORDINARY_GAPS * self.gap, 0.0) * is_new.any(axis=1, keepdims=True)
        surprise = (_PRIOR_GAPS + (squares - excess) / np.maximum(self.gap, _TINY + 1e-12 * squares)) / (
            _PRIOR_GAPS + 1
        )
        # A wild miss is something that the proxy never saw, and may be any feature's doing.
        unseen = np.maximum(squares - excess - self._wild_gap, 0.0) / min(variances.shape[1], _SHARING_A_MISS)
        return np.minimum(variances * surprise, variances + squares) + excess * is_new + unseen

    def widened(self, variances: Floats, effects: Floats, novelty: Floats, gaps: Floats) -> Floats:
        """Revise the variances of unfamiliar rows. Through interactions, one strange cell can change every effect."""
        sizes = effects * effects + self.effect
        shares = sizes / (sizes.sum(axis=1, keepdims=True) + _TINY)
        strangeness = np.square(novelty.clip(max=1.0))[..., None]
        own = strangeness * (_STRANGE_EFFECTS * sizes + _STRANGE_WHOLE * sizes.sum(axis=1, keepdims=True))
        others = _BESIDE_STRANGE * strangeness.max(axis=1, keepdims=True) * sizes
        return variances + own + others + np.square(gaps)[:, None] * shares

    def measured(self, effects: Floats, residuals: Floats) -> tuple[Floats, Floats]:
        """As `corrected`, for an unfamiliar row. The proxy knows nothing of it, so the walks are not shrunk."""
        mean, noise = residuals.mean(axis=0), self._noise_of(residuals)
        # A kind of background row that no walk met may still hold a large step, for any feature that moves at all.
        unmet = np.square((effects + mean).max(axis=0) - (effects + mean).min(axis=0)) * (noise > 0)
        return mean, _SKEW * noise / len(residuals) + unmet / (_UNMET * len(residuals)) ** 2

    def _noise_of(self, residuals: Floats) -> Floats:
        seen = np.square(residuals - residuals.mean(axis=0)).sum(axis=0)
        return (_PRIOR_WALKS * self.noise + seen) / (_PRIOR_WALKS + len(residuals) - 1)

    def is_wild(self, gaps: Floats) -> Mask:
        return np.asarray((gaps * gaps > self._wild_gap).any(axis=1))

    @cached_property
    def _wild_gap(self) -> Floats:
        return np.maximum(_WILD_GAPS * self.gap, _WILD_EFFECTS * self.effect.sum(axis=0))

    def error_with(self, pairs: float) -> Floats:
        """Return the (scores,) summed squared error to expect of a row with this many pairs of walks."""
        return (self.bias * self.noise / (self.noise + pairs * self.bias + _TINY) if pairs else self.bias).sum(axis=0)


def reconciled(effects: Floats, variances: Floats, totals: Floats) -> tuple[Floats, Floats]:
    """Make (rows, features, outputs) effects add up to (rows, outputs) totals, moving the least certain most."""
    gaps = (totals - effects.sum(axis=1))[:, None]
    whole = variances.sum(axis=1, keepdims=True)
    # Where nothing is in doubt, what is left is rounding, and goes with the effects' sizes.
    weights = np.where(whole > 0, variances, effects * effects)
    weights += ~weights.any(axis=1, keepdims=True)
    shares = weights / weights.sum(axis=1, keepdims=True)
    return effects + gaps * shares, np.maximum(whole, gaps * gaps / 4) * shares * (1 - shares)


def shortened(effects: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """Keep eight digits of an effect and three of an error, which then compress. The largest effect keeps the sum."""
    short = _with_bits(effects, 29)
    at = np.arange(len(effects))[:, None], np.abs(effects).argmax(axis=1), np.arange(effects.shape[2])
    short[at] += (effects - short).sum(axis=1)
    return short + 0.0, _with_bits(errors, 13)


def _with_bits(numbers: Floats, bits: int) -> Floats:
    fractions, exponents = np.frexp(numbers)
    return np.asarray(np.ldexp(np.rint(fractions * 2.0**bits), exponents - bits))
