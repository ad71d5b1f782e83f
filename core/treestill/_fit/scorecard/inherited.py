"""Reads a base version's tree as a card to start from, less whatever the new table cannot support."""

from treestill._fit.growth.node import Cut
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import Term
from treestill._fit.scorecard.card import Card, Entry
from treestill._tree import document
from treestill._tree.frozen import FrozenTree


def card_of(base: FrozenTree, sample: Sample) -> Card:
    """A split that cannot be made gives way to its larger side."""
    reader, cuts, entries = _Reader(sample), {}, []
    paths, pending = {}, [(0, "")]
    while pending:
        node_id, path = pending.pop()
        node, paths[node_id] = base.nodes[node_id], path
        if "leaf" in node:
            terms = ((reader.term(term), term.get("node", node_id)) for term in node["leaf"]["terms"])
            entries += [Entry(paths[owner], term) for term, owner in terms if term]
        elif cut := reader.cut(node["split"]):
            cuts[path] = cut
            pending += [(node["left"], path + "l"), (node["right"], path + "r")]
        else:
            pending.append((max(node["left"], node["right"], key=lambda child: base.nodes[child]["n"]), path))
    return Card(cuts, tuple(sorted(set(entries))))


class _Reader:
    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._columns = {feature["name"]: column for column, feature in enumerate(sample.schema.features)}

    def cut(self, split: document.Split) -> Cut | None:
        column, missing_left = self._columns.get(split["feature"], -1), split["missing"] == "left"
        if column not in self._sample.split_columns or ("threshold" in split) == bool(self._sample.n_levels[column]):
            return None
        if "threshold" in split:
            return Cut(column, 0.0, split["threshold"], missing_left=missing_left, written=split["threshold"])
        every, right = set(range(self._sample.n_levels[column])), self._codes(column, split["right_levels"])
        left = every - right if split["unseen"] == "left" else self._codes(column, split["left_levels"])
        return Cut(column, 0.0, None, tuple(sorted(left)), tuple(sorted(every - left)), missing_left)

    def term(self, term: document.Term) -> Term | None:
        column, basis = self._columns.get(term["feature"], -1), term["basis"]
        if column not in self._sample.leaf_columns or basis == "square":
            return None
        if basis == "missing":
            return Term(column, basis) if self._sample.has_missing[column] else None
        if basis == "in":
            codes = self._codes(column, term["levels"])
            return Term(column, basis, levels=tuple(sorted(codes))) if codes else None
        return None if self._sample.n_levels[column] else Term(column, basis, term.get("knot", 0.0))

    def _codes(self, column: int, levels: list[str]) -> set[int]:
        wanted = set(levels)
        return {
            code for code, level in enumerate(self._sample.schema.features[column].get("levels", ())) if level in wanted
        }
