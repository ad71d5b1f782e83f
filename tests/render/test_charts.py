from concurrent.futures import ThreadPoolExecutor
from xml.etree.ElementTree import fromstring

import matplotlib
import numpy as np
import pytest

from tests.render.pictures import assert_inert, texts_of
from tests.support.evaluate_tree import basis_value
from tests.support.random_trees import HOSTILE, random_rows, random_tree
from treestill import Tree
from treestill._entry.tree import frozen_of
from treestill._render.bars import bar_chart
from treestill._render.effects import leaf_curves
from treestill._render.scales import scale_words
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
    svg = bar_chart("<i>", names, {"_old": [0.1] * 15, "$new$": [0.2] * 15})
    assert_inert(svg)
    assert {*map(visible, names), "_old", "$new$"} <= set(texts_of(fromstring(svg)))


@pytest.mark.parametrize("shares", [[], [0.0]])
def test_a_chart_of_nothing_is_still_a_picture(shares):
    assert_inert(bar_chart("", ["x"] * len(shares), {"before": shares, "after": shares}))


def test_threads_and_the_callers_settings_change_nothing():
    cases = [explained(seed) for seed in range(6)]
    alone = [waterfall_chart(*case) for case in cases]
    with matplotlib.rc_context({"text.usetex": True, "font.size": 40}), ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda case: waterfall_chart(*case), cases)) == alone
        assert matplotlib.rcParams["font.size"] == 40
