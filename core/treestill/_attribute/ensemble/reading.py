"""Builds an ensemble from a graph's heads, finds what follows them from the model's answers, and checks all of it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treestill._attribute.attributed import Scale
from treestill._attribute.ensemble.columns import OTHER_LEVEL, Encoder
from treestill._attribute.ensemble.exact import count_patterns
from treestill._attribute.ensemble.model import Ensemble, Link
from treestill._attribute.ensemble.trees import MOST_DEPTH, MOST_SLOTS, NODE, TEST, Table, lay_out
from treestill._attribute.ensemble.vectors import PATTERNS_AT_ONCE
from treestill._base.arrays import Columns, Floats, Indices, Mask, take
from treestill._blackbox.heads import GT, GTE, LEAF, LT, NEQ, Heads, Unreadable
from treestill._tables.column import Column

# Eight bytes each. With what serving adds, a version's tables stay within the default cache of proxies.
_MOST_PATTERNS = 16_000_000
_MOST_VALUES = 4_000_000  # Nodes times margins.
_MOST_COUNTING = 3e10  # Splits times background rows: about half a minute.
_MOST_FLAGS = 50_000_000
_CHECKED_ROWS = 1500
_NO_BIN = 65_535


def read_ensemble(
    heads: Heads,
    columns: Sequence[Column],
    group_of: Indices,
    reference: Columns,
    background: Indices,
    ask: Callable[[Columns], Floats],
    scale: Scale,
    is_classifier: bool,
) -> Ensemble:
    """Raises `Unreadable` unless it gives the runtime's answers, on real rows and on mixtures with odd cells."""
    is_split = heads.nodes[:, 2] != LEAF
    if is_split.sum() * len(background) > _MOST_COUNTING or len(heads.nodes) * heads.margins > 8 * _MOST_VALUES:
        raise Unreadable("Its trees and its background are too large together.")
    if not (np.isfinite(heads.leaves).all() and np.isfinite(heads.weights).all()):
        raise Unreadable("Some of its leaves or coefficients are not finite.")
    fed = np.vstack([heads.nodes[is_split, :2], heads.weights[:, :2], [[0, 0]]]).astype(np.int64)
    keys, encoded = np.unique(fed[:, 0] << 32 | fed[:, 1], return_inverse=True)
    encoder = Encoder(heads, np.column_stack([keys >> 32, keys & 0xFFFFFFFF]), columns, reference)
    splits, weighed = _Splits(heads, encoded[: is_split.sum()], len(keys)), encoded[is_split.sum() : -1]
    lines = {at: encoder.line(at) for at in np.unique(weighed).tolist()}
    steps = {at: encoder.values[:, at] for at, line in lines.items() if line is None}
    thresholds = [np.union1d(own, steps.get(at, ())) for at, own in enumerate(splits.thresholds())]
    grid, values = encoder.grid([own[~np.isnan(own)] for own in thresholds])

    nodes, tests, flags, leaves = splits.trees(encoder, values, group_of)
    sizes, nothing = [len(cells) for cells in encoder.cells], np.empty(0, np.uint32)
    starts = np.cumsum([0, *sizes[:-1]])
    slopes, by_bin = np.zeros((len(columns), heads.margins)), np.zeros((sum(sizes) * bool(lines), heads.margins))
    for at, (*_, margin, coefficient) in zip(weighed.tolist(), heads.weights.tolist(), strict=True):
        owner, own = encoder.owners[at], np.nan_to_num(values[: sizes[encoder.owners[at]], at])
        if line := lines[at]:
            slopes[owner, int(margin)] += coefficient * line[0]
            own[1:] = line[1]
        by_bin[starts[owner] : starts[owner] + len(own), int(margin)] += coefficient * own
    zeros = np.zeros(heads.margins)
    raw = Ensemble(
        grid=grid,
        group_of=group_of,
        nodes=nodes,
        tests=tests,
        flags=flags,
        values=leaves,
        slopes=slopes,
        steps=by_bin,
        step_starts=starts,
        link="identity",
        scale=scale,
        intercept=zeros,
        unit=zeros,
        mean=zeros,
        linear_mean=zeros,
        patterns=nothing,
        counts=nothing,
        starts=np.empty(0, np.int64),
        rows=len(background),
    )
    return _counted(_linked(raw, _trial_rows(encoder, reference), ask, is_classifier), take(reference, background))


class _Splits:
    """The graph's splits, each made a test of `value <= threshold` or of a set. That may swap its children."""

    def __init__(self, heads: Heads, encoded: Indices, count: int) -> None:
        nodes, sets = heads.with_sets()
        self._heads, self._at = replace(heads, nodes=nodes), np.flatnonzero(nodes[:, 2] != LEAF)
        modes, thresholds, _, _, missing = nodes[self._at, 2:].T
        self._swapped = np.isin(modes, (GTE, GT, NEQ))
        self._missing = ((missing != 0) | (modes == NEQ)) ^ self._swapped
        self._thresholds = np.where(np.isin(modes, (LT, GTE)), np.nextafter(thresholds, -np.inf), thresholds)
        self._sets = {int(place): sets[at] for place, at in zip(np.searchsorted(self._at, [*sets]), sets, strict=True)}
        self._is_set = np.isin(np.arange(len(encoded)), [*self._sets])
        self._of = np.split(np.argsort(encoded, kind="stable"), np.cumsum(np.bincount(encoded, minlength=count))[:-1])

    def thresholds(self) -> Iterator[Floats]:
        """Yield, for each encoded column, those at which any of its tests can change. NaN is past the last."""
        for own in self._of:
            members = np.concatenate([[], *(self._sets[at] for at in own[self._is_set[own]].tolist())])
            cuts = self._thresholds[own[~self._is_set[own]]]
            yield np.concatenate([cuts, members, np.nextafter(members, -np.inf), [np.inf]])

    def trees(self, encoder: Encoder, values: Floats, group_of: Indices) -> tuple[Table, Table, Mask, Floats]:
        """`values` are the encodings of each column's bins."""
        heads, table, flags = self._heads, np.zeros((len(self._at), 5), np.int64), _Flags()
        swapped = self._swapped.copy()
        for at, own in enumerate(self._of):
            owner = table[own, 0] = encoder.owners[at]
            cells = values[: len(encoder.cells[owner]), at]
            if (cells[2:] >= cells[1:-1]).all() and not np.isnan(cells[1]):  # As a number's nearly always do.
                cuts, own = own[~self._is_set[own]], own[self._is_set[own]]
                under = np.searchsorted(cells[1:], self._thresholds[cuts], "right")
                missing = self._missing[cuts] if np.isnan(cells[0]) else cells[0] <= self._thresholds[cuts]
                table[cuts, 1:] = np.column_stack(
                    [under * 0 - 1, np.where(under, 1, _NO_BIN), np.maximum(under - 1, 0), missing]
                )
            found: dict[Any, tuple[list[int], bool]] = {}
            for split in own.tolist():
                members, threshold, missing = self._sets.get(split), self._thresholds[split], self._missing[split]
                if (key := (threshold if members is None else members.tobytes(), missing)) not in found:
                    passed = cells <= threshold if members is None else np.isin(cells, members)
                    found[key] = flags.test_of(np.where(np.isnan(cells), missing, passed))
                table[split, 1:], is_turned = found[key]
                swapped[split] ^= is_turned
        distinct, test_of = np.unique(table, axis=0, return_inverse=True)
        tests, children = np.full(len(heads.nodes), -1), heads.nodes[:, 4:6].astype(np.int64)
        tests[self._at] = test_of.ravel()
        children[self._at[swapped]] = children[self._at[swapped], ::-1]
        if children.size and not (
            0 <= children.min() <= children.max() < len(children) > heads.roots.max() >= heads.roots.min() >= 0
        ):
            raise Unreadable("Its trees name nodes that they do not have.")
        nodes, sources = np.zeros(2 * len(tests), NODE), np.zeros(2 * len(tests), np.int64)
        count = lay_out(
            heads.roots.astype(np.int64), tests, children, group_of[distinct[:, 0]].astype(np.int64), nodes, sources
        )
        if count < 0:
            raise Unreadable(f"A path of its trees has over {MOST_SLOTS} features, or {MOST_DEPTH} splits.")
        leaves = np.zeros((len(tests), heads.margins))
        np.add.at(leaves, tuple(heads.leaves[:, :2].astype(np.int64).T), heads.leaves[:, 2])
        listed = np.array([*map(tuple, distinct.tolist())], dtype=TEST)
        return nodes[:count].copy(), listed, np.concatenate(flags.parts), leaves[sources[:count]]


class _Flags:
    """Gathers the sets of bins that are no run, nor all but a run."""

    def __init__(self) -> None:
        self.parts: list[Mask] = [np.zeros(1, dtype=bool)]
        self._count, self._looked_at = 1, 0

    def test_of(self, passed: Mask) -> tuple[list[int], bool]:
        """Return a test's flags, low, span and missing, and whether it is of the bins that fail."""
        self._looked_at += len(passed)
        if self._count > _MOST_FLAGS or self._looked_at > 40 * _MOST_FLAGS:
            raise Unreadable("Its trees test too many sets of too many levels.")
        for is_turned, own in enumerate((passed, ~passed)):
            bins = 1 + np.flatnonzero(own[1:])
            if len(bins) and bins[-1] - bins[0] == len(bins) - 1:
                return [-1, bins[0], len(bins) - 1, own[0]], bool(is_turned)
        self.parts.append(passed)
        self._count += len(passed)
        return [self._count - len(passed), 0, 0, 0], False


def _trial_rows(encoder: Encoder, reference: Columns) -> Columns:
    """Return real rows, mixtures of them, and mixtures with gaps, new levels, extremes and both sides of the cuts."""
    random, count, table = np.random.default_rng(0), _CHECKED_ROWS, {}
    real = np.arange(count) % len(next(iter(reference.values())))
    for column, cells in zip(encoder.columns, encoder.cells, strict=True):
        own = np.concatenate([reference[column.name][real], reference[column.name][random.choice(real, 2 * count)]])
        odd = random.choice(np.array(cells, dtype=own.dtype), count)
        if column.type == "text":
            odd[::7] = f"another: {OTHER_LEVEL}" if column.accepts_unknown else odd[0]
        elif column.is_number and column.accepts_unknown:
            odd[::3] = np.nextafter(odd[::3], np.inf) if column.type == "float" else odd[::3]
            odd[1::9] = np.clip(own[1:count:9] * random.choice([-30.0, 30.0]), *column.range or (-1e30, 1e30))
        odd[::5] = cells[0]
        own[-count:] = np.where(random.random(count) < max(0.1, 1 / len(encoder.columns)), odd, own[-count:])
        table[column.name] = own
    return table


def _linked(raw: Ensemble, rows: Columns, ask: Callable[[Columns], Floats], is_classifier: bool) -> Ensemble:
    """Find the link, and the mixture of raw margins, that give the model's outputs. That covers any averaging."""
    outputs = ask(rows)
    is_answered = np.asarray(np.isfinite(outputs).all(axis=1))
    rows, outputs = take(rows, is_answered), outputs[is_answered]
    margins, usual = raw.margins(raw.place(rows)), slice(max(int(is_answered[: 2 * _CHECKED_ROWS].sum()), 1))
    can_move = np.vstack([raw.values[raw.nodes["depth"] > 0], raw.slopes, raw.steps]).any(axis=0)
    if (can_move & (np.ptp(margins[usual], axis=0) == 0)).any():
        raise Unreadable("Part of it gives every reference row the same, so its weight in the output cannot be found.")
    unit = np.ones(1) if is_classifier else outputs[usual].std(axis=0)
    links: list[Link] = ["identity", "softmax" if is_classifier else "exp"]
    if raw.scale.is_binary or outputs.shape[1] == 1:
        links = ["identity", "logistic"] if is_classifier else [*links, "logistic"]
    for link in links:
        mixture, intercept = _regressed(margins[usual], outputs[usual], link, raw.scale.is_binary)
        parts = {name: getattr(raw, name) @ mixture for name in ("values", "slopes", "steps")}
        ensemble = replace(raw, link=link, intercept=intercept, unit=unit, **parts)
        is_same = ensemble.reproduces(rows, margins @ mixture + intercept, outputs)
        if is_same.all() and ensemble.values.size <= _MOST_VALUES:
            return ensemble
    raise Unreadable("What was read from its graph does not give the answers that the runtime gives.")


def _regressed(margins: Floats, outputs: Floats, link: Link, is_binary: bool) -> tuple[Floats, Floats]:
    """Least squares, weighed by how well float32 outputs show their margins. Near-whole factors are made whole."""
    targets, weights = outputs[:, int(is_binary) :], np.ones(len(outputs))
    if link == "logistic" and not is_binary:  # A regressor that ends in a sigmoid.
        targets = np.log(outputs.clip(1e-300) / (1 - outputs).clip(1e-300))
        weights = np.minimum(outputs, 1 - outputs).min(axis=1).clip(0, 0.02)
    elif link != "identity":
        logs = np.log(outputs.clip(1e-300))
        targets = logs if link == "exp" else (logs - logs[:, :1])[:, int(is_binary) :]
        least = outputs.min(axis=1)
        weights = least.clip(max=0.02) if link == "logistic" else 1.0 * (least > 1e-30)
    weights = weights + 1e-100  # All are 0 for a model that gives only labels.
    centre, middle = (np.average(part, axis=0, weights=weights**2) for part in (margins, targets))
    design, wanted = (weights[:, None] * part for part in (margins - centre, targets - middle))
    mixture = np.linalg.lstsq(design, wanted, rcond=1e-9)[0].astype(np.float64)
    if link == "softmax":  # Any constant may be added, and this one leaves each class's trees to that class.
        mixture -= np.median(mixture, axis=1, keepdims=True)
        middle = np.average(targets - margins @ mixture, axis=0, weights=weights**2) + centre @ mixture
        middle -= middle.mean() - (centre @ mixture).mean()
    whole = np.rint(mixture)
    near = np.where(whole != 0, 1e-4, 1e-5) * np.abs(mixture).max(initial=0.0)
    mixture = np.where(np.abs(mixture - whole) <= near, whole, mixture)
    return mixture, middle - centre @ mixture


def _counted(ensemble: Ensemble, background: Columns) -> Ensemble:
    placed, starts = ensemble.place(background), np.zeros(len(ensemble.nodes) + 1, np.int64)
    patterns, counts = np.zeros((2, _MOST_PATTERNS), np.uint32)  # Memory is taken only as they are filled.
    if not count_patterns(ensemble.nodes, ensemble.tests, ensemble.flags, placed.bins, patterns, counts, starts):
        raise Unreadable("Its trees are so deep that exact values would cost more than they are worth.")
    kept = slice(starts[-1] + PATTERNS_AT_ONCE)  # The last are read in a block with the rest, and not used.
    means = {"mean": ensemble.margins(placed).mean(axis=0), "linear_mean": placed.linear.mean(axis=0)}
    return replace(ensemble, patterns=patterns[kept].copy(), counts=counts[kept].copy(), starts=starts, **means)
