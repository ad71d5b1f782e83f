"""A tree as flat tables, which give many rows their leaves, scores and contributions in a few array operations."""

from typing import NamedTuple, get_args

import numpy as np

from treestill._base.arrays import Floats, Indices, Mask
from treestill._tree.batch import BatchEvaluator
from treestill._tree.document import Basis, Node

_BASIS_CODES = {basis: code for code, basis in enumerate(get_args(Basis))}
LINEAR, SQUARE, ABOVE, BELOW, STEP, IN, MISSING = range(len(_BASIS_CODES))
_NODE = np.dtype(
    [(name, np.int64) for name in ("column", "left", "right", "missing", "levels", "first_term", "end_term")]
    + [("threshold", np.float64)]
)
_TERM = np.dtype(
    [(name, np.int64) for name in ("column", "basis", "levels", "slot")]
    + [(name, np.float64) for name in ("knot", "fill", "low", "high", "mean")]
)


class Account(NamedTuple):
    """A row's `contributors` are columns, the largest effect first, and then -1. `effects` is (rows, those, scores)."""

    leaves: Indices
    scores: Floats
    contributors: Indices
    effects: Floats


class FlatTree:
    """Nodes are numbered from the root down. A leaf has a slot for each feature that its path or its terms read."""

    def __init__(self, tree: BatchEvaluator) -> None:
        self.paths: list[list[Node]] = [[tree.nodes[0]]]  # For each node, those from the root to it.
        self._flags: list[bool] = []
        nodes: list[tuple[float, ...]] = []
        slots: list[list[int]] = []
        terms: list[tuple[float, ...]] = [(0, LINEAR, 1, 0, 0.0, 0.0, 0.0, 0.0, 0.0)]  # Always 0, to pad with.
        coefs = [[0.0] * len(tree.nodes[0]["mean_score"])]
        self._flag(np.zeros(2, dtype=bool))
        for at, path in enumerate(self.paths):
            node = path[-1]
            if split := node.get("split"):
                left, right, name = len(self.paths), len(self.paths) + 1, split["feature"]
                self.paths += [[*path, tree.nodes[node[side]]] for side in ("left", "right")]
                levels = -1 if "threshold" in split else self._flag(tree.goes_left(split, tree.all_codes(name)))
                missing = left if split["missing"] == "left" else right
                nodes.append((tree.column[name], left, right, missing, levels, 0, 0, split.get("threshold", 0.0)))
                slots.append([])
                continue
            leaf, first = node["leaf"], len(terms)
            read = [*(step["split"] for step in path[:-1]), *leaf["terms"]]
            slots.append(list(dict.fromkeys(tree.column[part["feature"]] for part in read)))
            for term in leaf["terms"]:
                name, levels = term["feature"], 1
                if "levels" in term:
                    levels = self._flag(np.isin(tree.all_codes(name), tree.codes(name, term["levels"])))
                column, bounds = tree.column[name], leaf.get("bounds", {}).get(name, (-np.inf, np.inf))
                places = (column, _BASIS_CODES[term["basis"]], levels, slots[at].index(column))
                terms.append(
                    (*places, term.get("knot", 0.0), leaf.get("fill", {}).get(name, 0.0), *bounds, term["mean"])
                )
                coefs.append(term["coef"])
            nodes.append((-1, at, at, at, -1, first, len(terms), 0.0))

        self.ids = np.array([path[-1]["id"] for path in self.paths])
        self.nodes, self.terms = np.array(nodes, dtype=_NODE), np.array(terms, dtype=_TERM)
        self.level_flags, self.coefs = np.array(self._flags, dtype=bool), np.array(coefs, dtype=np.float64)
        self.intercepts = np.array([path[-1].get("leaf", {}).get("intercept", coefs[0]) for path in self.paths], float)
        self.width = max(map(len, slots))
        self._slots = np.array([[*own, *[-1] * (self.width - len(own))] for own in slots], dtype=np.int64)
        self._shifts = np.zeros((*self._slots.shape, self.coefs.shape[1]))
        for at, path in enumerate(self.paths):
            for node, child in zip(path, path[1:] if slots[at] else (), strict=False):
                slot = slots[at].index(tree.column[node["split"]["feature"]])
                self._shifts[at, slot] += np.subtract(child["mean_score"], node["mean_score"])
        starts, ends = self.nodes["first_term"][:, None], self.nodes["end_term"][:, None]
        numbers = starts + np.arange((ends - starts).max())
        self._terms_of = np.where(numbers < ends, numbers, 0)
        self._parts = {name: np.ascontiguousarray(self.terms[name][self._terms_of]) for name in _TERM.names or ()}
        self._by_levels = np.flatnonzero(self.nodes["levels"] >= 0)

    def account(self, matrix: Floats) -> Account:
        """Each sum is taken term by term, so a row's figures are the same in any company and on any machine."""
        count, rows = len(matrix), np.arange(len(matrix))[:, None]
        at = self._route(matrix)
        term = {name: part[at] for name, part in self._parts.items()}
        coefs, width = self.coefs[self._terms_of[at]], self.width
        with np.errstate(over="ignore", invalid="ignore"):
            values = self._basis_values(term, matrix[rows, term["column"]])
            parts = np.concatenate([self.intercepts[at][:, None], coefs * values[..., None]], axis=1)
            scores = parts.cumsum(axis=1)[:, -1]
            parts = np.concatenate([self._shifts[at], coefs * (values - term["mean"])[..., None]], axis=1)
        slots = np.concatenate([np.broadcast_to(np.arange(width), (count, width)), term["slot"]], axis=1)
        slots = (slots + width * rows).ravel()
        sums = [np.bincount(slots, parts[..., score].ravel(), count * width) for score in range(scores.shape[1])]
        effects = np.stack(sums, axis=1, dtype=np.float64).reshape(count, width, len(sums))
        order = np.argsort(-np.abs(effects).max(axis=2), axis=1, kind="stable")
        return Account(self.ids[at], scores, self._slots[at[:, None], order], effects[rows, order])

    def _flag(self, flags: Mask) -> int:
        """Store one flag per code, the unseen code's first, and return where code 0 is."""
        self._flags += flags.tolist()
        return len(self._flags) - len(flags) + 1

    def _route(self, matrix: Floats) -> Indices:
        nodes, rows, at = self.nodes, np.arange(len(matrix)), np.zeros(len(matrix), dtype=np.int64)
        if len(nodes) == 1:
            return at
        values = matrix[:, nodes["column"]]
        goes_left, is_missing = values <= nodes["threshold"], np.isnan(values)
        if len(self._by_levels):
            codes = np.fmax(values[:, self._by_levels], -1.0).astype(np.int64)
            goes_left[:, self._by_levels] = self.level_flags[nodes["levels"][self._by_levels] + codes]
        following = np.where(is_missing, nodes["missing"], np.where(goes_left, nodes["left"], nodes["right"]))
        for _ in self.paths[-1][1:]:
            at = following[rows, at]
        return at

    def _basis_values(self, term: dict[str, np.ndarray], cells: Floats) -> Floats:
        basis, is_missing = term["basis"], np.isnan(cells)
        numbers = np.minimum(np.maximum(np.where(is_missing, term["fill"], cells), term["low"]), term["high"])
        past = numbers - term["knot"]
        codes = np.where(basis == IN, np.fmax(cells, -1.0), 0.0).astype(np.int64)
        is_in = self.level_flags[term["levels"] + codes] & ~is_missing
        bases = (numbers, numbers * numbers, np.maximum(past, 0.0), np.maximum(-past, 0.0), past > 0, is_in, is_missing)
        return np.choose(basis, bases)
