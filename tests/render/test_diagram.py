from xml.etree.ElementTree import fromstring

import pytest
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from tests.render.pictures import assert_inert, texts_of
from tests.support.evaluate_tree import path
from tests.support.random_trees import random_rows, random_tree
from treestill import DataError, Tree
from treestill._render.diagram import draw_tree
from treestill._render.widths import text_width
from treestill._tree.conditions import exact_number
from treestill._tree.frozen import FrozenTree


def groups(svg, key):
    return {int(group.get(key)): group for group in fromstring(svg).iterfind(f".//*[@{key}]")}


@pytest.mark.parametrize("seed", range(40))
def test_every_leaf_and_every_exact_threshold_is_drawn(seed):
    document = random_tree(seed)
    svg = Tree(document)._repr_svg_()
    assert_inert(svg)
    edges, cards = groups(svg, "data-node"), groups(svg, "data-leaf")
    for node in document["nodes"]:
        if "leaf" in node:
            assert texts_of(cards[node["id"]])[0].endswith(f"of rows ({node['n']})")
        elif "threshold" in node["split"]:
            threshold = exact_number(node["split"]["threshold"])
            assert f"≤ {threshold}" in " ".join(texts_of(edges[node["left"]]))
            assert f"> {threshold}" in " ".join(texts_of(edges[node["right"]]))


@pytest.mark.parametrize("seed", range(15))
def test_the_highlight_is_the_path_of_the_row(seed):
    document = random_tree(seed, leaves=9)
    row = random_rows(document, seed)[0]
    svg, visited = Tree(document).to_svg(row), [node["id"] for node in path(document, row)]
    assert [node for node, group in groups(svg, "data-node").items() if group.get("data-on-path")] == visited
    cards = groups(svg, "data-leaf")
    assert [leaf for leaf, card in cards.items() if "This row ends here" in texts_of(card)] == visited[-1:]


def test_only_a_leaf_can_be_highlighted():
    with pytest.raises(DataError, match=r"no leaf 0\. Its leaves are 1, 2"):
        draw_tree(FrozenTree(random_tree(0, leaves=2)), highlight=0)


def test_terms_lead_by_their_effect_and_not_by_their_coefficient():
    document = random_tree(0, leaves=1, hostile=False)
    ranges = {"rate": [0, 0.01], "income": [0, 1e5]}
    terms = [
        {"feature": "rate", "basis": "linear", "coef": [50], "mean": 0.005},
        {"feature": "income", "basis": "linear", "coef": [0.001], "mean": 5e4},
    ]
    leaf = {"intercept": [0], "terms": terms, "bounds": ranges, "fill": dict.fromkeys(ranges, 0)}
    document["features"] = [{"name": name, "kind": "numeric"} for name in ranges]
    document["nodes"] = [{"id": 0, "n": 9, "mean_score": [50.25], "leaf": leaf}]
    assert texts_of(fromstring(Tree(document).to_svg()))[-2:] == ["+0.001 × income", "+50 × rate"]


@pytest.mark.parametrize("leaves", [1, 8, 32, 100])
def test_more_leaves_do_not_make_the_picture_wide(leaves):
    assert int(fromstring(Tree(random_tree(1, leaves=leaves, hostile=True)).to_svg()).get("width")) <= 1000


@pytest.mark.parametrize(
    "text", ["home in {rent}", "credit_score ≤ 659", "+1.19e-05 × max(7 - x, 0)", "größer", "DOWN"]
)
def test_text_fits_in_the_widest_font_that_a_reader_is_likely_to_get(text):
    drawn = text_to_path.get_text_width_height_descent(text, FontProperties(family="DejaVu Sans", size=12), False)[0]
    assert drawn <= text_width(text, 12) <= 1.1 * drawn
