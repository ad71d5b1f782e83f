"""A scorecard's tables of points, added up as a reader would."""

import re
from functools import cache

import numpy as np
import pytest

from tests.fit.test_properties import awkward_table, random_black_box
from tests.support.layout import LAYOUT_FAULTS
from treestill import distill
from treestill._entry.tree import frozen_of
from treestill._render.points import Points
from treestill._render.report import report_html
from treestill._render.rule_list import rules_text


@cache
def scorecard(kind):
    random = np.random.default_rng(4)
    table = awkward_table(random, 600).drop(columns="twin")
    settings = {"max_size": 20, "stability_runs": 0, "proxy_rows": 0, "synthetic_rows": 1500}
    return distill(random_black_box(random, kind), table, **settings), table


def points_of(bands, value):
    """Read one feature's table by its printed ranges alone."""
    if value is None:
        return {band.values: band.start for band in bands}.get("missing", 0.0)
    given = [band for band in bands if band.values != "missing"]
    if isinstance(value, str) or given[0].values == "given":
        return next((band.start for band in given if value in band.values.strip("{}").split(", ")), 0.0)
    ranges = [(band, [float(number) for number in re.findall(r"-?\d[\d.e+-]*", band.values)]) for band in given]
    band, ends = next(((band, ends) for band, ends in ranges if value <= ends[-1]), ranges[-1])
    return np.interp(value, ends, [band.start, band.end]) if band.rate else band.start


@pytest.mark.parametrize("kind", ["regression", "multiclass"])
def test_the_points_on_a_rows_path_add_up_to_its_score(kind):
    result, table = scorecard(kind)
    points = Points.of(frozen_of(result.tree))
    assert result.tree.n_leaves > 1
    numbers = table.select_dtypes("float")[:40]
    gaps = [table[:8].assign(**{name: None}) for name in table]
    far = [table[:40].assign(**(numbers * factor)) for factor in (-1000, 1000)]
    for row in (row for rows in (table[:40], *gaps, *far) for row in result.tree.explain(rows)):
        values = {entry["feature"]: entry["value"] for entry in row["contributions"]}
        for score, expected in enumerate(row["score"]):
            nodes = [*(step["node"] for step in row["path"]), row["leaf"]]
            tables = [table for node in nodes for table in points.tables(node, score)]
            total = points.base(row["leaf"], score) + sum(points_of(t.bands, values[t.feature]) for t in tables)
            assert total == pytest.approx(expected, abs=1e-4)


def test_a_shared_term_is_shown_once():
    result, _ = scorecard("regression")
    tree = frozen_of(result.tree)
    points = Points.of(tree)
    bands = sum(len(table.bands) for node in tree.nodes for table in points.tables(node, 0))
    assert rules_text(tree).split("\n", 3)[3].count(" * ") == tree.measures()["size"] - tree.n_leaves + 1
    assert tree.measures()["terms"] > tree.measures()["size"]
    assert len(re.findall(r"^[| ]*\|     ", str(result.tree), re.MULTILINE)) == bands + tree.n_leaves
    drawn = sum(len(table.bands) for node in tree.nodes for table in points.tables(node, 0, brief=True))
    assert result.tree.to_svg().count('text-anchor="end"') == drawn + tree.n_leaves
    assert report_html({"tree": tree.document}, result.fidelity).count('id="node-0"') == 1


def test_nothing_in_a_scorecards_picture_overlaps(page):
    page.set_content("".join(scorecard(kind)[0].tree.to_svg() for kind in ("regression", "multiclass")))
    assert page.evaluate(LAYOUT_FAULTS) == []
