"""Applies one split, or one leaf's terms, to an encoded matrix."""

from collections.abc import Iterator, Mapping, Sequence

from treestill._base.arrays import Floats, Indices, Mask, np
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
    """Knows the column of each of a tree's features, and the code of each level."""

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
