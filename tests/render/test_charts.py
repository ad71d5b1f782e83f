import html
import re
from xml.etree.ElementTree import fromstring

import numpy as np
import pytest

from tests.render.pictures import assert_inert, texts_of
from tests.support.evaluate_tree import basis_value
from tests.support.random_trees import HOSTILE, random_rows, random_tree
from treestill import Tree
from treestill._entry.tree import frozen_of
from treestill._render.effect_chart import effect_chart
from treestill._render.effects import Curve, leaf_curves, shared_extent, without_tails
from treestill._render.formulas import scale_words
from treestill._render.html_figures import bar_chart
from treestill._render.spelling import visible
from treestill._render.waterfall import waterfall_chart
from treestill._tree.frozen import FrozenTree

pytestmark = pytest.mark.filterwarnings("error")


def explained(seed, **shape):
    document = random_tree(seed, **shape)
    tree = FrozenTree(document)
    return tree, tree.explain(random_rows(document, seed, 1))[0]


def effect_by_hand(leaf, name, value):
    terms = [term for term in leaf["terms"] if term["feature"] == name]
    return sum(np.array(term["coef"]) * (basis_value(term, leaf, value) - term["mean"]) for term in terms)


@pytest.mark.parametrize("seed", range(40))
def test_a_curve_is_the_leafs_own_function_at_its_points_and_between_them(seed):
    tree = Tree(random_tree(seed, terms=6))
    for leaf_id in frozen_of(tree).conditions:
        leaf = frozen_of(tree).nodes[leaf_id]["leaf"]
        for curve in leaf_curves(frozen_of(tree), leaf_id):
            drawn = list(zip(curve.x if curve.levels is None else curve.levels, curve.effects, strict=True))
            if curve.missing is not None:
                drawn.append((None, curve.missing))
            if curve.levels is None and all(term["basis"] != "square" for term in curve.terms):
                middles = zip(
                    (curve.x[1:] + curve.x[:-1]) / 2, (curve.effects[1:] + curve.effects[:-1]) / 2, strict=True
                )
                drawn += [(x, effect) for x, effect in middles if x not in curve.x]
            for value, effect in drawn:
                np.testing.assert_allclose(effect, effect_by_hand(leaf, curve.feature, value), atol=1e-9)


@pytest.mark.parametrize("seed", range(14))
def test_the_printed_steps_of_a_waterfall_add_up(seed):
    tree, explanation = explained(seed, features=20, terms=[0, 3, 20][seed % 3])
    svg = waterfall_chart(tree, explanation, score=0)
    assert_inert(svg)
    count = min(len(explanation["contributions"]), 12) + 2
    *steps, total = map(float, texts_of(fromstring(svg))[-count:])
    assert total == pytest.approx(explanation["score"][0], rel=1e-3)
    assert sum(steps) == pytest.approx(total, abs=2e-3 * sum(map(abs, steps)))


def test_a_waterfall_is_for_the_class_that_the_black_box_chose():
    tree, explanation = explained(5, hostile=False)
    for chosen, output in enumerate(np.eye(len(tree.classes)).tolist()):
        svg = waterfall_chart(tree, explanation | {"black_box": {"output": output}})
        assert scale_words(tree, chosen) in texts_of(fromstring(svg))


def test_names_stay_text():
    names = ["@1", r"$\frac{$", *HOSTILE[:13]]
    bars = bar_chart("<i>", names, {"<b>old": [0.1] * 15, "$new$": [0.2] * 15})
    assert set(re.findall(r"<(\w+)", bars)) == {"div", "p", "dl", "dt", "dd", "span", "progress"}
    assert [html.unescape(name) for name in re.findall("<dt>(.*?)</dt>", bars)] == [*map(visible, names)]


@pytest.mark.parametrize("shares", [[], [0.0]])
def test_a_chart_of_nothing_has_no_bar_to_see(shares):
    bars = bar_chart("", ["x"] * len(shares), {"before": shares, "after": shares})
    assert re.findall('max="1" value="(.*?)"', bars) == ["0.0"] * 2 * len(shares)


def curve(name, x, effects, levels=None):
    return Curve(name, np.array(x, float), levels, np.array(effects, float)[:, None], None, [], np.zeros((0, 1)))


def panels(curves):
    chart = effect_chart(curves, {0: "y"}, shared_extent(curves, [0]), "")
    return [texts_of(fromstring(svg)) for svg in re.findall("<svg.*?</svg>", chart)]


def test_a_long_tail_is_cut_off_its_curve_and_the_rest_is_unchanged():
    whole = curve("income", [10, 50, 9000], [4, 0, -895])
    cut = without_tails(whole, (12, 100))
    assert (cut.x.tolist(), cut.effects[:, 0].tolist()) == ([10, 50, 100], [4, 0, pytest.approx(-5)])
    assert {"10", "100 …", "+4", "-5"} <= set(panels([cut])[0])
    for usual in (None, (12, 6000), (0, 5), (50, 50)):
        assert without_tails(whole, usual) is whole


def test_a_curve_that_dwarfs_the_rest_has_its_own_scale_and_says_so():
    small = [curve(f"x{size}", [0, 1], [-1, size]) for size in range(1, 6)]
    giant, *others = panels([curve("giant", [0, 1], [0, 800]), *small])
    assert {"own scale", "+800"} <= set(giant)
    assert all("+5" in texts and "own scale" not in texts for texts in others)
    noise = [curve("noise", [0, 1], [0, 1e-9])] * 9
    assert shared_extent([small[0], *noise], [0]) == (-1, 1)


def test_every_level_is_named_or_counted():
    def names_on_the_axis(effects):
        levels = [f"L{index}" for index in range(len(effects))]
        (texts,) = panels([curve("kind", range(len(effects)), effects, levels)])
        return [text for text in texts if "L" in text]

    assert names_on_the_axis(range(20)) == [f"L{index}" for index in reversed(range(20))]
    lone, rest = names_on_the_axis([0] * 59 + [1])
    assert (lone, rest.count("L") + int(rest.rpartition("+")[2])) == ("L59", 59)
    many = names_on_the_axis(range(60))
    assert (many[0], many[-1], len(many)) == ("L59", "L0", 20)
    assert ", ".join(many).split(", ") == [f"L{index}" for index in reversed(range(60))]
