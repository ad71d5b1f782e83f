"""A tree on the log scale as a tariff: one base rate, and relativities that multiply it."""

import math
from collections.abc import Iterator

from typing_extensions import TypedDict

from treestill._base.errors import TreeFormatError
from treestill._render.branches import condition_words
from treestill._render.points import Points
from treestill._render.spreadsheet import write_csv
from treestill._render.stamp import Stamp
from treestill._tree.conditions import EVERY_ROW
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
    points = Points(tree)
    return [line for score in range(len(tree.document["outputs"])) for line in _lines(tree, points, score)]


def tariff_csv(tree: FrozenTree, stamp: Stamp | None = None) -> str:
    lines = [{**line, **(stamp.fields() if stamp else {})} for line in tariff(tree)]
    return write_csv([lines[0].keys(), *(line.values() for line in lines)])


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

    base = points.base(max(tree.conditions, key=lambda leaf: tree.nodes[leaf]["n"]), score)
    yield line(EVERY_ROW, None, "base rate", base, base, 0.0)
    for node_id, conditions in points.conditions.items():
        applies_to = " and ".join(map(condition_words, conditions)) or EVERY_ROW
        if node_id in tree.conditions and (own := points.base(node_id, score) - base):
            yield line(applies_to, None, "all", own, own, 0.0)
        for table in points.tables(node_id, score):
            for band in table.bands:
                yield line(applies_to, table.feature, band.values, band.start, band.end, band.rate)
