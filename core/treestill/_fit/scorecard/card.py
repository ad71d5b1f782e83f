"""A tree whose terms belong to nodes, as plain data, and the ways to rearrange it.

A node is named by its path: "" is the root, and "lr" the right child of the root's left child.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.node import Cut, Node
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit, Term, pack_terms, write_term_values


class Entry(NamedTuple):
    path: str
    term: Term


@dataclass(frozen=True, eq=False)
class Card:
    """`coef` has a row for each of `offsets`, then for each entry. A slope multiplies its number less the `fill`.

    A rearranged card has no coefficients until it is solved again.
    """

    cuts: Mapping[str, Cut] = field(default_factory=dict)
    entries: tuple[Entry, ...] = ()
    fill: dict[int, float] = field(default_factory=dict)
    coef: Floats = field(default_factory=lambda: np.empty((0, 0)))
    loss: float = np.inf

    @property
    def size(self) -> int:
        return len(self.cuts) + len(self.entries)

    @cached_property
    def paths(self) -> list[str]:
        """In preorder."""
        return sorted(["", *(path + side for path in self.cuts for side in "lr")])

    @cached_property
    def offsets(self) -> list[str]:
        """The nodes with a constant of their own, which are enough to give each leaf its intercept."""
        return [path for path in self.paths if not path.endswith("r")]

    @property
    def term_coef(self) -> Floats:
        return self.coef[1 + len(self.cuts) :]

    def below(self, top: str) -> list[str]:
        return [path for path in self.paths if path.startswith(top)]

    def leaves(self, top: str = "") -> list[str]:
        return [path for path in self.below(top) if path not in self.cuts]

    @cached_property
    def _leaf_counts(self) -> Counter[str]:
        return Counter(leaf[:depth] for leaf in self.leaves() for depth in range(len(leaf) + 1))

    def cut_above(self, path: str) -> list[int]:
        """Return the columns of the splits that lead to a node."""
        return [self.cuts[path[:depth]].column for depth in range(len(path))]

    def held_by(self, leaf: str) -> list[int]:
        """Return the indices of the entries that hold for a leaf."""
        return [index for index, entry in enumerate(self.entries) if leaf.startswith(entry.path)]

    def route(self, x: Floats) -> dict[str, Indices]:
        rows: dict[str, Indices] = {"": np.arange(len(x))}
        for path, cut in sorted(self.cuts.items()):
            goes_left = cut.goes_left(x[rows[path], cut.column])
            rows[path + "l"], rows[path + "r"] = rows[path][goes_left], rows[path][~goes_left]
        return rows

    def design(self, x: Floats) -> Floats:
        """Return the (rows, offsets + entries) values that `coef` multiplies, which are 0 outside their node."""
        rows, offsets = self.route(x), self.offsets
        design = np.zeros((len(x), len(offsets) + len(self.entries)))
        for leaf in self.leaves():
            held = self.held_by(leaf)
            block = np.zeros((len(rows[leaf]), design.shape[1]))
            block[:, : len(offsets)] = [leaf.startswith(path) for path in offsets]
            values = centred_values([self.entries[index].term for index in held], self.fill, x, rows[leaf])
            block[:, [len(offsets) + index for index in held]] = values
            design[rows[leaf]] = block
        return design

    def scores(self, x: Floats) -> Floats:
        rows, scores = self.route(x), np.empty((len(x), self.coef.shape[1]))
        for leaf in self.leaves():
            scores[rows[leaf]] = self.leaf_fit(leaf).scores(x, rows[leaf])
        return scores

    def leaf_fit(self, leaf: str) -> LeafFit:
        """Return a leaf's whole formula."""
        held = self.held_by(leaf)
        terms, coef = [self.entries[index].term for index in held], self.term_coef[held]
        constants = [index for index, path in enumerate(self.offsets) if leaf.startswith(path)]
        intercept = self.coef[constants].sum(axis=0) - centres(terms, self.fill) @ coef
        depths = [len(self.entries[index].path) for index in held]
        # A shared coefficient's degree of freedom is divided among its leaves.
        df = 1 + sum(1 / self._leaf_counts[leaf[:depth]] for depth in depths)
        return LeafFit(terms, self.fill, intercept, coef, 0.0, df, depths=depths)

    def to_nodes(self, sample: Sample) -> dict[str, Node]:
        nodes: dict[str, Node] = {}
        for path, rows in sorted(self.route(sample.x).items()):
            nodes[path] = Node(rows, sample.count_real(rows), nodes[path[:-1]] if path else None, len(path))
        for path, node in nodes.items():
            if path in self.cuts:
                node.children = nodes[path + "l"], nodes[path + "r"]
                cut = self.cuts[path]
                values = sample.x[node.rows, cut.column]
                # A base version's split keeps its route for missing values, though no row here may take it.
                node.cut = cut.covering(values, cut.goes_left(values)) if cut.written is None else cut
            else:
                node.fit = self.leaf_fit(path)
        return nodes

    @property
    def is_apart(self) -> bool:
        """Whether it has several leaves that share no term, so that each can be fitted by itself."""
        return bool(self.cuts) and not any(entry.path in self.cuts for entry in self.entries)

    def part(self, leaf: str) -> "Card":
        """Return one leaf's terms as a card of their own."""
        return Card({}, tuple(Entry("", self.entries[index].term) for index in self.held_by(leaf)), self.fill)

    def joined(self, parts: Mapping[str, "Card"]) -> "Card":
        """Return the card with these solved parts as its leaves."""
        level = {path: parts[self.leaves(path)[-1]].coef[0] for path in self.paths}
        constants = [level[path] - level[path[:-1]] if path else level[path] for path in self.offsets]
        entries = tuple(Entry(leaf, entry.term) for leaf, part in parts.items() for entry in part.entries)
        coef = np.vstack([*constants, *(part.term_coef for part in parts.values())])
        fill = next(iter(parts.values())).fill
        return Card(self.cuts, entries, fill, coef, sum(part.loss for part in parts.values()))

    def with_cut(self, path: str, cut: Cut) -> "Card":
        return replace(self, cuts={**self.cuts, path: cut})

    def with_entries(self, entries: Iterable[Entry]) -> "Card":
        return replace(self, entries=tuple(entries))

    def without_cut(self, path: str, heir: str) -> "Card":
        """Let the side `heir` of a split take all its rows."""
        return self._moved(path, {path + heir: path}, {}, {})

    def rotated(self, path: str, side: str, inner: str) -> "Card":
        """Lift the split on one `side` above its parent, which then only parts that split's `inner` side."""
        child, other, outer = path + side, _OTHER[side], _OTHER[inner]
        moves = {child + outer: path + outer, child + inner: path + inner + side, path + other: path + inner + other}
        cuts = {path: self.cuts[child], path + inner: self.cuts[path]}
        return self._moved(path, moves, cuts, {child: [path + outer, path + inner + side]})

    def _moved(self, top: str, moves: dict[str, str], cuts: dict[str, Cut], copies: dict[str, list[str]]) -> "Card":
        """Move subtrees within `top`. The terms of a node in `copies` go to several, and what is not named is lost."""

        def homes(path: str) -> list[str]:
            if not path.startswith(top):
                return [path]
            return [new + path[len(old) :] for old, new in moves.items() if path.startswith(old)]

        kept = {home: cut for path, cut in self.cuts.items() for home in homes(path)}
        copies = copies | {top: [top]}
        entries = (Entry(home, term) for path, term in self.entries for home in copies.get(path) or homes(path))
        return Card(kept | cuts, tuple(dict.fromkeys(entries)), self.fill)


_OTHER = {"l": "r", "r": "l"}


def centres(terms: Iterable[Term], fill: Mapping[int, float]) -> Floats:
    return np.array([fill[term.column] if term.basis == "linear" else 0.0 for term in terms])


def centred_values(terms: list[Term], fill: Mapping[int, float], x: Floats, rows: Indices) -> Floats:
    values = np.empty((len(rows), len(terms)))
    write_centred(terms, fill, x, rows, values)
    return values


def write_centred(terms: list[Term], fill: Mapping[int, float], x: Floats, rows: Indices, out: Floats) -> None:
    """Write the terms' values into the last columns of `out`."""
    write_term_values(pack_terms(terms, fill), x, rows, centres(terms, fill), out, out.shape[1] - len(terms))
