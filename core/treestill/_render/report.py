"""A version and its fidelity report as one printable page, which loads nothing."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from treestill._render.effect_chart import MOST_SERIES
from treestill._render.formulas import NOTATION, link_words, score_names
from treestill._render.html_figures import MOST_BARS, bar_chart, tree_figure
from treestill._render.metrics import DEVIANCES, replacement_words
from treestill._render.points import HOW_TO_ADD
from treestill._render.report_cards import DIGITS, leaf_cards
from treestill._render.report_charts import (
    CHALLENGER_NAMES,
    MOST_CURVES,
    MOST_PANELS,
    ROW_WORDS,
    reliance_panels,
    scatter_chart,
    size_chart,
    split_chart,
)
from treestill._render.report_glance import drivers, larger_tree, sureness, weak_spots
from treestill._render.tariff import has_tariff, tariff
from treestill._render.templating import REPORT_POLICY, render
from treestill._report.shapes import FidelityReport, only_class
from treestill._tree.frozen import FrozenTree

_CONSTANTS = {
    "CHALLENGER_NAMES": CHALLENGER_NAMES,
    "DEVIANCES": DEVIANCES,
    "DIGITS": DIGITS,
    "HOW_TO_ADD": HOW_TO_ADD,
    "MOST_BARS": MOST_BARS,
    "MOST_CURVES": MOST_CURVES,
    "MOST_PANELS": MOST_PANELS,
    "MOST_SERIES": MOST_SERIES,
    "NOTATION": NOTATION,
}
Facts = list[tuple[str, str]]

_OF_THE_VERSION = {"model": "Model", "version": "Version", "created_at": "Created", "tags": "Tags"}
_OF_THE_FILES = {
    "model_sha256": "Black box SHA-256",
    "data_sha256": "Reference data SHA-256",
    "evaluation_sha256": "Evaluation data SHA-256",
    "file_names": "Files",
    "seed": "Seed",
    "fit": "Fit",
    "libraries": "Software",
}
_OF_THE_ROWS = {
    "data": "In the reference data",
    "evaluation": "In the evaluation data",
    "non_finite": "Left out: no finite output",
    "train": "Used for fitting",
    "holdout": "Held out",
    "synthetic": "Synthetic",
}
_OF_THE_BLACK_BOX = {
    "inputs": "Inputs and their columns",
    "outputs": "Outputs",
    "score_columns": "No model file: scores were read from",
    "reading": "Read as",
    "classes": "Classes",
    "ignored_columns": "Columns it does not use",
}


def report_html(version: Mapping[str, Any], report: FidelityReport) -> str:
    """Return the whole file. `version` is a version document, of which only `tree` is required.

    Its `concerns` say what has been found against it since it was made, and stand beside the verdict.
    """
    return render("page.html", title=_title(version), policy=REPORT_POLICY, body=report_body(version, report))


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
    return render(
        "report.html",
        **_CONSTANTS,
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
        facts=_version_facts(version, tree),
        replacement_words=replacement_words,
    )


def _title(version: Mapping[str, Any]) -> str:
    name = str(version.get("model") or "Surrogate tree")
    return f"{name}, version {version['version']}" if version.get("version") else name


def _version_facts(version: Mapping[str, Any], tree: FrozenTree) -> dict[str, Facts]:
    """Return the provenance and the settings under their headings. Unknown keys are shown as they are."""
    provenance = dict(version.get("provenance") or {})
    rows, inferred = provenance.pop("rows", None) or {}, provenance.pop("inferred", None) or {}
    identity = {name: version.get(key) for key, name in _OF_THE_VERSION.items()} | {"Tree SHA-256": tree.sha256}
    reading = {key: inferred.get(key) for key in _OF_THE_BLACK_BOX}
    # The mapping of inputs is long, and stands once.
    settings = {key: value for key, value in (version.get("config") or {}).items() if key != "inputs" or not inferred}
    return {
        "What was distilled": _facts(identity | provenance, _OF_THE_FILES),
        "Rows": _facts(rows, _OF_THE_ROWS),
        "How the black box was read": _facts(reading, _OF_THE_BLACK_BOX),
        "Settings": _facts(settings, {}),
    }


def _facts(record: Mapping[str, Any], names: Mapping[str, str]) -> Facts:
    worded = ((names.get(key, key), _words(value)) for key, value in record.items() if value is not None)
    return [(name, words) for name, words in worded if words]


def _words(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(key if words == key else f"{key}: {words}" for key, words in _facts(value, {}))
    if isinstance(value, list):
        return ", ".join(map(_words, value))
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return value if isinstance(value, str) else json.dumps(value, default=str)
