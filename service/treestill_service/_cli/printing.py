"""Tables, versions and reports as terminal text."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from treestill._base import counted, percent
from treestill._evidence import proven_standing, standing_words
from treestill._explain import Replay
from treestill._render import ACCURACY_METRICS, METRICS, drivers, replacement_words, sureness, tree_text, visible
from treestill._report import FidelityReport
from treestill._tree import FrozenTree
from treestill_service._versions.shapes import VersionDocument

if TYPE_CHECKING:
    from treestill._evidence import Bundle

_WIDEST = 120


def json_text(document: Any) -> str:
    return json.dumps(document, indent=2)


def table_text(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Lay out a table. It is folded to fit a terminal, and never in a pipe, so that a row can be searched for."""
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text("" if cell is None else visible(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    return "\n".join("".join(part.text for part in line).rstrip() for line in console.render_lines(table, pad=False))


def version_text(version: VersionDocument, report: FidelityReport) -> str:
    author = f" by {version.created_by}" if version.created_by else ""
    heading = [
        f"{version.model}, version {version.version}, made {version.created_at:%Y-%m-%d %H:%M} UTC{author}",
        f"Tree SHA-256: {version.sha256}",
        *(visible(f"Tag {name}: {value}") for name, value in version.tags.items()),
        *(wrapped(warning, "Warning: ") for warning in version.warnings),
    ]
    splits = "\n".join(wrapped(split["summary"], "Split: ") for split in report.get("splits", ()))
    blocks = ["\n".join(heading), model_text(report), tree_text(FrozenTree(version.tree)), splits]
    return "\n\n".join(filter(None, [*blocks, fidelity_text(report)]))


def model_text(report: FidelityReport) -> str:
    leading = ", ".join(f"{driver['feature']} {percent(driver['share'])}" for driver in drivers(report))
    lines = [wrapped(leading or "nothing", f"What drives the {'black box' if 'reliance' in report else 'tree'}: ")]
    lines += [wrapped(rule["detail"], "Rule broken: ") for rule in report.get("rules_broken", ())]
    return "\n".join([*lines, *truth_lines(report), wrapped(sureness(report), "Reasons: ")])


def truth_lines(measured: Mapping[str, Any]) -> list[str]:
    """`measured` is a report or an evaluation."""
    if not (accuracy := measured["accuracy"]):
        return []
    own, trees = accuracy["black_box"], accuracy["surrogate"]
    both = [
        f"{metric.name} {metric.spell(own[key])} (the tree: {metric.spell(trees[key])})"
        for key, metric in ACCURACY_METRICS.items()
        if key in own and key in ("deviance_explained", "rmse", "auc")
    ]
    moves = [replacement_words(measured["replacement"])] if "replacement" in measured else []
    findings = [*accuracy.get("findings", ()), *moves]
    return [wrapped("; ".join(both), "Against the truth: "), *(wrapped(finding, "  - ") for finding in findings)]


def fidelity_text(report: FidelityReport) -> str:
    metrics: Any = report["holdout"] or report["train"]
    rows = counted(metrics["n"], "held-out row" if report["holdout"] else "fitting row")
    figures = [
        (
            metric.name,
            metric.spell(metrics[key]),
            " to ".join(map(metric.spell, metrics.get("intervals", {}).get(key, ()))),
        )
        for key, metric in METRICS.items()
        if key in metrics
    ]
    verdict = report["verdict"]
    lines = [table_text((f"Fidelity on {rows}", "Value", "95% interval"), figures), ""]
    lines += [wrapped(verdict["summary"], f"Verdict ({verdict['grade']}): ")]
    return "\n".join(
        lines + [wrapped(finding, "  - ") for finding in verdict["findings"] if finding not in verdict["summary"]]
    )


def verification_text(bundle: "Bundle", result: Replay) -> str:
    """Name the hashes too, so that they can be compared with a trusted record."""
    explanation = bundle["explanation"]
    names = ("id", "prediction_id", "model", "version", "created_at", "tree_sha256", "model_sha256")
    facts = {name: explanation.get(name) for name in names} | {"sha256": bundle["sha256"]["explanation"]}
    if result["match"]:
        if standing := proven_standing(bundle):
            facts["version_standing"] = standing_words(standing)
        finding = f"Match: all {len(result['checked'])} fields and hashes that were recomputed are as stored."
    else:
        rows = [(entry["field"], repr(entry["stored"]), repr(entry["recomputed"])) for entry in result["mismatches"]]
        finding = f"MISMATCH: the bundle cannot be relied on.\n{table_text(('Field', 'Stored', 'Recomputed'), rows)}"
    return "\n\n".join([finding, table_text(("Explanation", ""), facts.items()), wrapped(result["note"], "")])


def wrapped(text: str, lead: str) -> str:
    if not sys.stdout.isatty():
        return lead + visible(text)
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    return textwrap.fill(visible(text), width, initial_indent=lead, subsequent_indent=" " * len(lead))
