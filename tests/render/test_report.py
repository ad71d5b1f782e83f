import re
from xml.etree.ElementTree import fromstring

import pytest
from markupsafe import escape

from tests.render.distilled import CASES, stored
from tests.render.pictures import assert_inert, texts_of
from treestill import Tree
from treestill._render.diagram import draw_tree
from treestill._render.metrics import METRICS
from treestill._render.report import report_html
from treestill._tree.frozen import FrozenTree

SECTIONS = ["verdict", "tree", "leaves", "fidelity", "size", "features", "stability", "groups", "provenance", "limits"]


@pytest.mark.parametrize("case", CASES)
def test_the_report_has_every_section_figure_and_definition(case):
    version, report = stored(case)
    html, tree = report_html(version, report), Tree(version["tree"])
    assert re.findall(r'<section id="(\w+)"', html) == SECTIONS
    assert re.findall(r'id="leaf-(\d+)"', html) == [str(rule["leaf"]) for rule in tree.rules()]
    measured = report["holdout"] or report["train"]
    expected = [report["verdict"]["summary"], tree.sha256, *version["warnings"], *measured["unavailable"].values()]
    for key in METRICS.keys() & measured.keys():
        expected += [METRICS[key].definition, METRICS[key].spell(measured[key])]
    assert [text for text in expected if escape(text) not in html] == []
    assert not re.search("<(b|i|u|script)>|[\x00-\x08]|\\bnan\\b|>None<|<dd></dd>", html)
    ids = re.findall(r' id="([^"]+)"', html)
    assert len(ids) == len(set(ids))
    for svg in re.findall(r"<svg.*?</svg>", html, re.DOTALL):
        assert_inert(svg)


def test_a_tree_and_its_figures_are_enough():
    version, report = stored("one leaf")
    html = report_html({"tree": version["tree"]}, report)
    assert "None were held out" in html
    assert "Held out" not in html


def test_effect_curves_share_one_scale():
    html = report_html(*stored("binary"))
    charts = re.findall(r"Effect on .*?(<svg.*?</svg>)", html, re.DOTALL)
    tops = {next(text for text in texts_of(fromstring(chart)) if text.startswith("+")) for chart in charts}
    assert (len(charts), len(tops)) == (4, 1)


def test_the_diagram_gives_each_leaf_its_own_fidelity_and_names_the_weak():
    version, report = stored("binary")
    leaves = [leaf | {"weak": index == 1} for index, leaf in enumerate(report["leaves"])]
    diagram = fromstring(draw_tree(FrozenTree(version["tree"]), report=report | {"leaves": leaves}))
    for leaf in leaves:
        words = " ".join(texts_of(diagram.find(f".//*[@data-leaf='{leaf['leaf']}']")))
        assert f"{METRICS['agreement'].spell(leaf['holdout']['agreement'])} agree" in words
        assert ("Weak leaf" in words) == leaf["weak"]
