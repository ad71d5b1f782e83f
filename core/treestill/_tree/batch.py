"""Vectorised routing and scoring of an encoded matrix."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from treestill._base.arrays import Floats, Indices, Mask
from treestill._tree.document import Basis, Feature, Leaf, Node, Split
from treestill._tree.encoding import UNSEEN


def basis_values(basis: Basis, values: Floats, knot: float = 0.0) -> Floats:
    """Evaluate a numeric basis on values that are already filled and clamped."""
    match basis:
        case "linear":
            return values
        case "square":
            return values * values
        case "above":
            return np.maximum(values - knot, 0.0)
        case "below":
            return np.maximum(knot - values, 0.0)
        case _:
            return (values > knot).astype(np.float64)


class BatchEvaluator:
    """Runs a tree on (rows, features) matrices with NumPy alone, so it never waits for a compiler."""

    def __init__(self, features: Sequence[Feature], nodes: Mapping[int, Node]) -> None:
        self.nodes = nodes
        self.column = {feature["name"]: index for index, feature in enumerate(features)}
        self._code = {
            feature["name"]: {level: code for code, level in enumerate(feature.get("levels", ()))}
            for feature in features
        }

    def codes(self, feature: str, levels: Sequence[str]) -> list[int]:
        return [self._code[feature][level] for level in levels]

    def all_codes(self, feature: str) -> Floats:
        """Return the code of an unseen level, then those of the feature's own."""
        return np.arange(UNSEEN, len(self._code[feature]))

    def goes_left(self, split: Split, values: Floats) -> Mask:
        if "threshold" in split:
            left = values <= split["threshold"]
        elif split["unseen"] == "left":
            left = ~np.isin(values, self.codes(split["feature"], split["right_levels"]))
        else:
            left = np.isin(values, self.codes(split["feature"], split["left_levels"]))
        left[np.isnan(values)] = split["missing"] == "left"
        return left

    def partition(self, matrix: Floats) -> Iterator[tuple[Node, Indices]]:
        """Yield each leaf node that gets rows, with their indices."""
        pending: list[tuple[Node, Indices]] = [(self.nodes[0], np.arange(len(matrix)))]
        while pending:
            node, rows = pending.pop()
            if not len(rows):
                continue
            if "leaf" in node:
                yield node, rows
                continue
            left = self.goes_left(node["split"], matrix[rows, self.column[node["split"]["feature"]]])
            pending += [(self.nodes[node["right"]], rows[~left]), (self.nodes[node["left"]], rows[left])]

    def term_values(self, leaf: Leaf, matrix: Floats, rows: Indices) -> Iterator[Floats]:
        """Yield the basis values of each of the leaf's terms, on `rows`."""
        for term in leaf["terms"]:
            name = term["feature"]
            values = matrix[rows, self.column[name]]
            if term["basis"] == "missing":
                yield np.isnan(values).astype(np.float64)
            elif term["basis"] == "in":
                yield np.isin(values, self.codes(name, term["levels"])).astype(np.float64)
            else:
                values[np.isnan(values)] = leaf["fill"][name]
                low, high = leaf.get("bounds", {}).get(name, (-np.inf, np.inf))
                yield basis_values(term["basis"], np.clip(values, low, high), term.get("knot", 0.0))

    def run(self, matrix: Floats) -> tuple[Indices, Floats]:
        """Return each row's leaf id and its (rows, scores) scores."""
        leaves = np.empty(len(matrix), dtype=np.int64)
        scores = np.empty((len(matrix), len(self.nodes[0]["mean_score"])))
        for node, rows in self.partition(matrix):
            leaf = node["leaf"]
            total = np.tile(leaf["intercept"], (len(rows), 1))
            for term, values in zip(leaf["terms"], self.term_values(leaf, matrix, rows), strict=True):
                total += values[:, None] * term["coef"]
            leaves[rows], scores[rows] = node["id"], total
        return leaves, scores
