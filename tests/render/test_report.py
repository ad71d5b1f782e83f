"""The report, and in a browser its pictures: only that knows how wide text is, and what a policy lets through."""

import json
import re
from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import fromstring

import numpy as np
import pandas as pd
import pytest
from markupsafe import escape
from playwright.sync_api import expect

from tests.render.distilled import CASES, stored
from tests.render.pictures import assert_inert, texts_of
from tests.support.layout import LAYOUT_FAULTS, NARROW_FAULTS
from tests.support.random_trees import random_rows, random_tree
from treestill import Tree, distill
from treestill._entry.tree import frozen_of
from treestill._render.diagram import draw_tree
from treestill._render.metrics import METRICS
from treestill._render.report import report_body, report_html
from treestill._render.templating import REPORT_CSS
from treestill._render.waterfall import waterfall_chart
from treestill._tree.frozen import FrozenTree

SECTIONS = [
    "verdict",
    "reliance",
    "truth",
    "tree",
    "leaves",
    "fidelity",
    "size",
    "features",
    "stability",
    "groups",
    "provenance",
    "limits",
]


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
    panels = [fromstring(svg) for svg in re.findall(r'<svg[^>]*aria-label="Leaf \d+: the effect.*?</svg>', html)]
    assert len(panels) > 4
    assert len({text for panel in panels for text in texts_of(panel) if text.startswith("+")}) == 1


def test_the_diagram_gives_each_leaf_its_own_fidelity_and_names_the_weak():
    version, report = stored("binary")
    leaves = [leaf | {"weak": index == 1} for index, leaf in enumerate(report["leaves"])]
    diagram = fromstring(draw_tree(FrozenTree(version["tree"]), report=report | {"leaves": leaves}))
    for leaf in leaves:
        words = " ".join(texts_of(diagram.find(f".//*[@data-leaf='{leaf['leaf']}']")))
        assert f"{METRICS['agreement'].spell(leaf['holdout']['agreement'])} agree" in words
        assert ("Weak leaf" in words) == leaf["weak"]


def test_the_first_screen_is_about_the_black_box_and_then_about_the_tree(page):
    version, report = stored("binary")
    leaves = [leaf | {"weak": index == 1} for index, leaf in enumerate(report["leaves"])]
    page.set_viewport_size({"width": 1280, "height": 800})
    page.set_content(report_html(version, report | {"leaves": leaves}))
    glance = page.locator(".glance")
    box = glance.bounding_box()
    assert box["y"] + box["height"] < 800
    assert report["reliance"][0]["feature"][:20] in glance.inner_text()
    assert version["warnings"][0] in glance.inner_text()
    assert box["y"] < page.locator("#verdict").bounding_box()["y"] < 800
    assert page.locator(f"#weak-spots a[href='#leaf-{leaves[1]['leaf']}']").inner_text()[:20] == leaves[1]["rule"][:20]


def test_a_report_of_the_first_release_is_drawn_without_what_it_lacks():
    bundle = json.loads((Path(__file__).parents[1] / "explain" / "bundle-format-1.json").read_text())
    html = report_html({"tree": bundle["tree"]}, bundle["fidelity"])
    assert "What drives the tree" in html
    assert "made by an earlier release" in html


@pytest.mark.parametrize("leaves", [1, 3, 8, 32])
def test_nothing_overlaps_or_is_clipped_whatever_the_names(page, leaves):
    pictures = []
    for seed in range(7):
        document = random_tree(seed, leaves=leaves, features=16, hostile=True)
        tree, row = Tree(document), random_rows(document, seed)[0]
        pictures += [tree.to_svg(row), waterfall_chart(frozen_of(tree), tree.explain([row])[0], narrow=seed % 2 == 1)]
    page.set_content("".join(pictures))
    assert page.evaluate(LAYOUT_FAULTS) == []


@pytest.mark.parametrize("case", CASES)
def test_the_report_opens_styled_with_no_request_and_fits_any_screen(page, case, tmp_path):
    file, events = tmp_path / "report.html", []
    file.write_text(report_html(*stored(case)), encoding="utf-8")
    page.on("console", lambda message: events.append(message.text))
    page.on("request", lambda request: events.append(request.url))
    page.goto(file.as_uri())
    assert events == [file.as_uri()]
    assert page.evaluate("getComputedStyle(document.querySelector('.headline')).display") == "grid"
    assert page.evaluate(LAYOUT_FAULTS) == []
    for width in (1280, 720, 380):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(NARROW_FAULTS) == []
    expect(page.locator("#tree .outline .card:visible")).to_have_count(len(stored(case)[1]["leaves"]))
    assert not page.get_by_text("Signature").is_visible()
    page.emulate_media(media="print")
    assert page.get_by_text("Signature").is_visible()


def test_lesser_features_are_folded_away_and_one_with_a_single_value_is_not_drawn():
    version, report = stored("regression")
    entry = next(one for one in report["reliance"] if one["curve"] and one["share"])
    lone = entry | {
        "curve": entry["curve"] | {key: entry["curve"][key][:1] for key in ("values", "black_box", "surrogate")}
    }
    shown, folded = report_html(version, report | {"reliance": [entry] * 10 + [lone]}).split("2 lesser features")
    assert [part.count('aria-label="Mean ') for part in (shown, folded)] == [8, 2]


def test_on_a_phone_each_coefficient_is_under_its_class(page):
    page.set_viewport_size({"width": 390, "height": 800})
    # The web view's own styles narrow a cell, which must not leave room for a figure on its term's line.
    styles = REPORT_CSS + (files("treestill_service._platform.web") / "static" / "pages.css").read_text()
    page.goto("about:blank")
    page.set_content(f"<!doctype html><style>{styles}</style>{report_body(*stored('multiclass'))}")
    ends = page.evaluate("""[...document.querySelector("table.terms").rows].map(row => {
      const boxes = [...row.querySelectorAll(".number")].map(cell => cell.getBoundingClientRect());
      return boxes.map(box => `${Math.round(box.right)} ${Math.round(box.bottom - boxes[0].bottom)}`).join();
    })""")
    assert len(ends) > 3 and len({*ends}) == 1


def scorecard_report():
    def model(frame):
        turns = (frame.x1 - 0.5) * (frame.x0 > 0.4) - (frame.x2 - 0.5) * (frame.x0 > 0.7)
        return np.abs(frame.to_numpy()[:, 3:] - 0.5).sum(axis=1) + turns

    rows = pd.DataFrame(np.random.default_rng(0).random((3000, 12))).add_prefix("x")
    sized = {"max_leaves": 3, "max_size": 40}
    made = distill(model, rows, reading="values", stability_runs=0, proxy_rows=0, synthetic_rows=0, **sized)
    return report_html({"tree": made.tree.to_dict()}, made.fidelity)


def test_a_scorecard_is_whole_on_a_phone_and_on_one_printed_page(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.set_content(scorecard_report())
    drawn = page.locator("[data-shared='0'] text").all_text_contents()
    assert len(drawn) > 20 and page.locator(".outline .shared").first.inner_text().split() == " ".join(drawn).split()
    assert page.locator("[id^=leaf-]:has(a[href='#node-0'])").count() == 3
    page.set_viewport_size({"width": 695, "height": 940})  # What the margins leave of both A4 and Letter
    page.emulate_media(media="print")
    expect(page.locator("#tree")).to_have_css("break-before", "page")
    for shown in (".diagram", ".outline"):  # The second stands in for a diagram that is too tall.
        top, figure = (page.locator(part).bounding_box() for part in ("#tree", f"#tree {shown}"))
        assert 300 < figure["y"] + figure["height"] - top["y"] < 940
        page.locator(".diagram").evaluate("diagram => diagram.classList.add('tall')")


def test_a_split_on_hundreds_of_levels_is_short_until_it_is_opened(page):
    random, zones = np.random.default_rng(0), [f"Zone, {number}" for number in range(210)]
    rows = pd.DataFrame({"zone": random.choice(zones, 3000), "x": random.random(3000)})
    options = {"algorithm": "slim", "max_leaves": 2, "stability_runs": 0, "proxy_rows": 0, "reading": "values"}
    made = distill(lambda frame: np.where(frame.zone.isin(zones[::2]), 5 + 3 * frame.x, -frame.x), rows, **options)
    page.set_viewport_size({"width": 390, "height": 800})
    page.set_content(report_html({"tree": made.tree.to_dict()}, made.fidelity))
    assert (
        page.evaluate(
            "Math.max(...[...document.querySelectorAll('p, dd, td, span, figcaption')].map(one => one.offsetHeight))"
        )
        < 500
    )
    page.locator("#leaf-1 dd summary").click()
    assert len({*re.findall(r"Zone, \d+", page.locator("#leaf-1 dd").first.inner_text())}) == 105
