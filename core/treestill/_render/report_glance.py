"""What the report's first screen shows besides the verdict. It also serves reports that have no `reliance`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from treestill._base.wording import counted, percent
from treestill._report.shapes import GOOD_RECALL, LEAST_ROWS_TO_JUDGE, FidelityReport, Metrics

_MOST_DRIVERS, _GAIN_WORTH_TELLING = 6, 0.005


@dataclass(frozen=True)
class WeakSpot:
    anchor: str
    condition: str
    figure: str


def drivers(report: FidelityReport) -> list[Any]:
    """Return the black box's leading features or, where they were not measured, the tree's."""
    return [entry for entry in report.get("reliance", report["importance"])[:_MOST_DRIVERS] if entry["share"]]


def sureness(report: FidelityReport) -> str:
    """Say how far an explanation's reasons can be trusted."""
    if not (own := report.get("attributions")):
        checked = report["reasons"]
        test = (
            f"the black box confirms the first on {percent(checked['leading']['confirmed'])} of rows" if checked else ""
        )
        return f"They are the tree’s, and {test or 'were not checked against the black box'}."
    if own.get("method") == "exact":
        return "They are exact: they are read from the black box’s own trees or coefficients."
    return f"They are estimated, with errors of about {percent(own['error'] ** 0.5)} of the effects."


def larger_tree(report: FidelityReport) -> str:
    """Say what the best of the larger trees on the curve of sizes adds or, with none, what the pairs left out would."""
    points = report["curve"]["points"] if report["curve"] else []
    own = next((point for point in points if point["chosen"]), None)
    if own is None or not (larger := points[points.index(own) + 1 :]):
        gain = sum(pair["strength"] * (1 - pair.get("in_tree", 1.0)) for pair in report.get("interactions", ()))
        gain = min(gain, 1 - ((report["holdout"] or report["train"])["r2"] or 0.0))
        words = (
            f"One that had the strongest interactions whole would explain about {percent(gain)} more of the variance."
        )
        return f"No larger tree was fitted. {words}" if gain >= _GAIN_WORTH_TELLING else ""
    best = max(larger, key=lambda point: point["r2"] or 0.0)
    size = f"of size {best['size']}" if "size" in best else f"with {counted(best['leaves'], 'leaf', 'leaves')}"
    after, before = (percent(max(point["r2"] or 0.0, 0.0)) for point in (best, own))
    return f"A tree {size} explains {after} of the black box’s variance, on rows where this one explains {before}."


def weak_spots(report: FidelityReport) -> list[WeakSpot]:
    """Return the weak groups, the weak leaves from the largest down, and the decisions that the tree often misses."""
    groups = [
        WeakSpot("groups", f"{grouping['column']} is {group['value']}", counted(group["metrics"]["n"], "row"))
        for grouping in report["groups"]
        for group in grouping["groups"]
        if group["weak"]
    ]
    leaves = sorted((leaf for leaf in report["leaves"] if leaf["weak"]), key=lambda leaf: -leaf["share"])
    regions = [WeakSpot(f"leaf-{leaf['leaf']}", leaf["rule"], f"{percent(leaf['share'])} of rows") for leaf in leaves]
    return [*groups, *regions, *_missed_decisions(report["holdout"] or report["train"])]


def _missed_decisions(metrics: Metrics) -> Iterator[WeakSpot]:
    classes, band = metrics.get("by_class", []), metrics.get("cutoff_band")
    for entry in classes:
        if entry["n"] >= LEAST_ROWS_TO_JUDGE and (recall := entry["recall"] or 0.0) < GOOD_RECALL:
            yield WeakSpot("fidelity", f"The black box says {entry['class']}", f"the tree finds {percent(recall)}")
    if band and band["n"] >= LEAST_ROWS_TO_JUDGE and (agreement := band["agreement"] or 0.0) < GOOD_RECALL:
        where = "The two likeliest classes are close"
        if "low" in band:
            where = f"P({classes[1]['class']}) is from {band['low']:.3g} to {band['high']:.3g}"
        yield WeakSpot("fidelity", where, f"{counted(band['n'], 'row')}, of which {percent(agreement)} agree")
