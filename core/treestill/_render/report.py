"""A version and its fidelity report as one printable page, which loads nothing."""

from collections.abc import Mapping
from typing import Any

from markupsafe import Markup

from treestill._render.bars import MOST_BARS, bar_chart
from treestill._render.effect_chart import MOST_SERIES
from treestill._render.fidelity_charts import CHALLENGER_NAMES, MOST_PANELS, ROW_WORDS, scatter_chart, size_chart
from treestill._render.formulas import NOTATION
from treestill._render.metrics import ACCURACY_METRICS, DEVIANCES, replacement_words
from treestill._render.points import HOW_TO_ADD
from treestill._render.reliance_chart import MOST_CURVES, reliance_panels, split_chart
from treestill._render.report_cards import DIGITS, leaf_cards
from treestill._render.report_facts import version_facts
from treestill._render.report_glance import drivers, larger_tree, sureness, weak_spots
from treestill._render.report_style import REPORT_CSS, REPORT_POLICY
from treestill._render.scales import link_words, score_names
from treestill._render.tariff import has_tariff, tariff
from treestill._render.templating import template_environment
from treestill._render.tree_on_page import tree_figure
from treestill._report.shapes import FidelityReport, only_class
from treestill._tree.frozen import FrozenTree


def report_html(version: Mapping[str, Any], report: FidelityReport) -> str:
    """Return the whole file. `version` is a version document, of which only `tree` is required.

    Its `concerns` say what has been found against it since it was made, and stand beside the verdict.
    """
    page = _templates.get_template("page.html")
    body, css = Markup(report_body(version, report)), Markup(REPORT_CSS)
    return page.render(title=_title(version), policy=REPORT_POLICY, css=css, body=body)


def report_body(version: Mapping[str, Any], report: FidelityReport) -> str:
    """Return the report as one element, for a page that has `REPORT_CSS`."""
    tree = FrozenTree(version["tree"])
    shares = {entry["feature"]: entry["share"] for entry in report["importance"] if entry["share"] > 0}
    charts = {
        "tree": tree_figure(tree, report=report, linked=True),
        "scatter": scatter_chart(tree, report),
        "size": size_chart(report),
        "importance": bar_chart("Each feature’s importance.", list(shares), {"": list(shares.values())}),
    }
    return _templates.get_template("report.html").render(
        title=_title(version),
        created=str(version.get("created_at") or "")[:10],
        concerns=version.get("concerns") or [],
        report=report,
        measured=report["holdout"] or report["train"],
        rows=ROW_WORDS[report["measured_on"]],
        tree=tree.document,
        tree_sha256=tree.sha256,
        link_words=link_words(tree),
        score_names=score_names(tree),
        charts=charts,
        cards=leaf_cards(tree, report),
        features_used=len(shares),
        # A guess that a config key settles matters most, since every figure rests on it.
        warnings=sorted(version.get("warnings") or [], key=lambda warning: "config" not in warning),
        drivers=drivers(report),
        sureness=sureness(report),
        larger_tree=larger_tree(report),
        terms=tree.measures()["size"] - tree.n_leaves + 1,
        split_charts={own["node"]: split_chart(own["curves"]) for own in report.get("splits", ()) if own["curves"]},
        tariff=tariff(tree) if has_tariff(tree) else [],
        weak_spots=weak_spots(report),
        one_label=only_class(report["holdout"] or report["train"]) is not None,
        panels=reliance_panels(tree, report.get("reliance", [])),
        rules_named=any((version.get("config") or {}).get(key) for key in ("prohibited", "expected_directions")),
        facts=version_facts(version, tree),
    )


def _title(version: Mapping[str, Any]) -> str:
    name = str(version.get("model") or "Surrogate tree")
    return f"{name}, version {version['version']}" if version.get("version") else name


_templates = template_environment()
_templates.globals |= {
    "ACCURACY_METRICS": ACCURACY_METRICS,
    "CHALLENGER_NAMES": CHALLENGER_NAMES,
    "DEVIANCES": DEVIANCES,
    "DIGITS": DIGITS,
    "HOW_TO_ADD": HOW_TO_ADD,
    "MOST_BARS": MOST_BARS,
    "MOST_CURVES": MOST_CURVES,
    "MOST_PANELS": MOST_PANELS,
    "MOST_SERIES": MOST_SERIES,
    "NOTATION": NOTATION,
    "replacement_words": replacement_words,
}
