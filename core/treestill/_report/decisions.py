"""A classifier's decisions: class by class, where they are close, and how often each group gets each."""

import numpy as np

from treestill._base.arrays import Floats, Indices, Mask
from treestill._report.bootstrap import share_bounds, share_interval
from treestill._report.section_shapes import ClassMetrics, CutoffBand, DecisionRate
from treestill._tree.document import Label
from treestill._tree.frozen import FrozenTree

# At a cutoff of 0.5, this is the band from 0.4 to 0.6.
_ODDS = 1.5
_TAIL = 0.025


def by_class(classes: list[Label], confusion: list[list[int]]) -> list[ClassMetrics]:
    """Return the tree's recall and precision against the black box."""
    counts, entries = np.array(confusion), []
    for index, label in enumerate(classes):
        hits, given, chosen = int(counts[index, index]), int(counts[index].sum()), int(counts[:, index].sum())
        totals = {"recall": given, "precision": chosen}
        reasons = {"recall": "The black box gives no row this class.", "precision": "The tree gives no row this class."}
        entry: ClassMetrics = {
            "class": label,
            "n": given,
            "recall": hits / given if given else None,
            "precision": hits / chosen if chosen else None,
            "intervals": {name: share_interval(hits, total) for name, total in totals.items() if total},
            "unavailable": {name: reasons[name] for name, total in totals.items() if not total},
        }
        entries.append(entry)
    return entries


def cutoff_band(tree: FrozenTree, truth: Floats, guess: Floats) -> CutoffBand:
    """Measure the close calls in odds, since a fixed margin around a cutoff of 0.1 takes in nearly every row."""
    ordered = np.sort(truth, axis=1)
    close = ordered[:, -1] <= _ODDS * (ordered[:, -2] if truth.shape[1] > 1 else 0.0)
    band: CutoffBand = {"odds": _ODDS, "n": 0, "agreement": None, "unavailable": {}}
    if tree.cutoff is not None:
        low, high = (tree.cutoff * k / (tree.cutoff * k + 1 - tree.cutoff) for k in (1 / _ODDS, _ODDS))
        band["low"], band["high"], close = low, high, (low <= truth[:, 1]) & (truth[:, 1] <= high)
    if not close.any():
        return band | {"unavailable": {"agreement": "No row's decision is that close."}}
    count, hits = int(close.sum()), int((tree.class_indices(truth) == tree.class_indices(guess))[close].sum())
    return band | {"n": count, "agreement": hits / count, "interval": share_interval(hits, count)}


def decision_rates(classes: list[Label], counts: Indices, may_lead: Mask) -> list[list[DecisionRate]]:
    """From the black box's (groups, classes) decisions, give each rate and its ratio to the highest of `may_lead`.

    Only the reader knows which class is the favourable one, so every class has its ratio.
    """
    sizes = counts.sum(axis=1)
    rates: list[list[DecisionRate]] = [[] for _ in counts]
    for label, hits in zip(classes, counts.T, strict=True):
        shares, (low, high) = hits / sizes, share_bounds(hits, sizes)
        best, ratio_bounds = shares[may_lead].max(), _ratio_bounds(hits, sizes, may_lead)
        for group, share in enumerate(shares.tolist()):
            rate: DecisionRate = {
                "class": label,
                "rate": share,
                "ratio": None,
                "intervals": {"rate": [float(low[group]), float(high[group])]},
                "unavailable": {} if best else {"ratio": "No group that is large enough to compare with gets this."},
            }
            if best:
                rate["ratio"] = ratio = float(share / best)
                least, most = ratio_bounds[group].tolist()
                rate["intervals"]["ratio"] = [min(least, ratio), max(most, ratio)]
            rates[group].append(rate)
    return rates


def _ratio_bounds(hits: Indices, sizes: Indices, may_lead: Mask) -> Floats:
    """Return (groups, 2), joining exact bounds on the log scale.

    The highest of many equal rates is high by chance, so the upper bound allows for the number of rivals.
    """
    centre = np.log((hits + 0.5) / (sizes + 1))
    is_rival = may_lead & ~np.eye(len(hits), dtype=bool)
    with np.errstate(divide="ignore"):
        below, above = np.abs(np.log(share_bounds(hits, sizes)) - centre)
        far_below, far_above = np.abs(np.log(share_bounds(hits, sizes, _TAIL / may_lead.sum())) - centre)
    gap = centre[:, None] - centre
    ends = gap - np.hypot(below[:, None], above), gap + np.hypot(far_above[:, None], far_below)
    bounds = np.column_stack([end.min(axis=1, where=is_rival, initial=np.inf) for end in ends])
    # Only a group that may itself be the best cannot exceed the best. No group's ratio exceeds 1 / the best rate.
    least_best = max(float(share_bounds(hits, sizes, _TAIL / may_lead.sum())[0][may_lead].max()), 1 / sizes.sum())
    return np.exp(np.minimum(bounds, np.where(may_lead, 0.0, -np.log(least_best))[:, None]))
