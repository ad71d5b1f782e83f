"""A tree on the log scale as a tariff: one base rate, and relativities that multiply it."""

import math
from collections.abc import Iterator
from dataclasses import replace

from typing_extensions import TypedDict

from treestill._base.errors import TreeFormatError
from treestill._render.branches import admits_no_value, condition_words
from treestill._render.points import Points, Table
from treestill._render.spreadsheet import write_csv
from treestill._render.stamp import Stamp
from treestill._tree.conditions import EVERY_ROW
from treestill._tree.document import Leaf
from treestill._tree.frozen import FrozenTree
from treestill._tree.links import LARGEST_LOG


class TariffLine(TypedDict):
    """Along a range, `factor` changes by `factor_per_unit` for each 1, and reaches `factor_at_end`.

    A line without a `feature` is for every row that it `applies_to`. The first such line is the base rate.
    """

    output: str
    applies_to: str
    feature: str | None
    values: str
    factor: float
    factor_at_end: float
    factor_per_unit: float


def has_tariff(tree: FrozenTree) -> bool:
    return tree.document["link"] == "log" and Points.has_pieces(tree)


def tariff(tree: FrozenTree) -> list[TariffLine]:
    """A row's output is the product of the lines that it meets. The base rate is that of the largest leaf."""
    if not has_tariff(tree):
        raise TreeFormatError(
            "Only a tree of straight pieces with the link 'log' is a tariff. Distil with that link.", "not_a_tariff"
        )
    points = Points(tree, _net_terms(tree))
    return [line for score in range(len(tree.document["outputs"])) for line in _lines(tree, points, score)]


def tariff_csv(tree: FrozenTree, stamp: Stamp | None = None) -> str:
    lines = [{**line, **(stamp.fields() if stamp else {})} for line in tariff(tree)]
    return write_csv([lines[0].keys(), *(line.values() for line in lines)])


def _net_terms(tree: FrozenTree) -> dict[int, Leaf]:
    """Keep each feature's terms together, since a node's may cancel another's: at the root, or else in each leaf."""
    leaves = {leaf_id: tree.nodes[leaf_id]["leaf"] for leaf_id in tree.conditions}
    by_leaf = {node["split"]["feature"] for node in tree.nodes.values() if "split" in node}
    by_leaf |= {term["feature"] for at, leaf in leaves.items() for term in leaf["terms"] if term.get("node", at)}
    return {
        at: {**leaf, "terms": [term for term in leaf["terms"] if (term["feature"] in by_leaf) == bool(at)]}
        for at, leaf in {0: next(iter(leaves.values())), **leaves}.items()
    }


def _part(points: Points, node_id: int, score: int) -> tuple[float, list[Table]]:
    """Return a node's tables, and what was taken out of them because all its rows have it."""
    common, tables = 0.0, []
    ranges = {one["feature"]: one for one in points.branches[node_id].reaching if one["levels"] is None}
    for table in points.tables(node_id, score):
        if table.feature in ranges and admits_no_value(ranges[table.feature]):
            table = replace(table, bands=table.bands[-1:])
        start = table.bands[0].start if table.feature in ranges or not table.span else 0.0
        common += start
        if table.span:
            bands = [replace(band, start=band.start - start, end=band.end - start) for band in table.bands]
            tables.append(replace(table, bands=bands))
    return common, tables


def _lines(tree: FrozenTree, points: Points, score: int) -> Iterator[TariffLine]:
    def line(applies_to: str, feature: str | None, values: str, start: float, end: float, rate: float) -> TariffLine:
        factor, at_end, per_unit = (math.exp(min(log, LARGEST_LOG)) for log in (start, end, rate))
        return {
            "output": str(tree.document["outputs"][score]),
            "applies_to": applies_to,
            "feature": feature,
            "values": values,
            "factor": factor,
            "factor_at_end": at_end,
            "factor_per_unit": per_unit,
        }

    parts = {node_id: _part(points, node_id, score) for node_id in points.branches}
    bases = {leaf: points.base(leaf, score) + parts[leaf][0] + (leaf and parts[0][0]) for leaf in tree.conditions}
    base = bases[max(bases, key=lambda leaf: tree.nodes[leaf]["n"])]
    yield line(EVERY_ROW, None, "base rate", base, base, 0.0)
    for node_id, branch in points.branches.items():
        applies_to = " and ".join(map(condition_words, branch.reaching)) or EVERY_ROW
        if own := bases.get(node_id, base) - base:
            yield line(applies_to, None, "all", own, own, 0.0)
        for table in parts[node_id][1]:
            for band in table.bands:
                yield line(applies_to, table.feature, band.values, band.start, band.end, band.rate)
