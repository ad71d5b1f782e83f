"""Versions, reports and explanations as terminal text."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from treestill._assess import Bundle, FidelityReport
from treestill._base import counted
from treestill._explain import Replay
from treestill._render import (
    METRICS,
    leaf_fidelity_words,
    rounded,
    score_names,
    signed,
    tree_text,
    value_words,
    visible,
)
from treestill._tree import Answer, FrozenTree
from treestill_service._base.documents import Explanation, VersionDocument

_WIDEST = 120
_MOST_CONTRIBUTIONS = 10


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
        *(_wrapped(warning, "Warning: ") for warning in version.warnings),
    ]
    return "\n\n".join(["\n".join(heading), tree_text(FrozenTree(version.tree)), fidelity_text(report)])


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
    lines += [_wrapped(verdict["summary"], f"Verdict ({verdict['grade']}): ")]
    return "\n".join(
        lines + [_wrapped(finding, "  - ") for finding in verdict["findings"] if finding not in verdict["summary"]]
    )


def explanation_text(explanation: Explanation, tree: FrozenTree | None) -> str:
    """The tree, if it is at hand, names the classes and the scores."""
    black_box, fidelity, interval = explanation["black_box"], explanation["leaf_fidelity"], explanation["interval"]
    facts = {
        "Prediction id": explanation["prediction_id"],
        "Stored": " by ".join(filter(None, (explanation["created_at"], explanation["created_by"]))),
        "Retrospective": explanation.get("as_of") and f"made afterwards, as of {explanation['as_of']}",
        "Row": ", ".join(
            f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in explanation["instance"].items()
        ),
        "Black box": "no answer" if black_box is None else _answer_words(black_box, tree),
        "Tree": _answer_words(explanation["surrogate"], tree),
        "Agrees": {True: "yes", False: "NO", None: "not checked"}[explanation["agrees"]],
        "90% interval": interval
        and _per_output([f"{rounded(low)} to {rounded(high)}" for low, high in interval], tree),
        f"Leaf {explanation['leaf']}": explanation["rule"],
        "Leaf fidelity": fidelity and leaf_fidelity_words(fidelity),
    }
    subject = "" if explanation["reasons_for"] is None else f" for '{visible(explanation['reasons_for'])}'"
    lines = [
        f"Explanation {explanation['id']} of {explanation['model']}, version {explanation['version']}",
        *(_wrapped(str(fact), f"{name + ':':15}") for name, fact in facts.items() if fact),
        "",
        f"Reasons{subject}:",
        *(_wrapped(reason, f"  {number}. ") for number, reason in enumerate(explanation["reasons"], 1)),
        "",
        _contributions_text(explanation, tree),
        *(_wrapped(warning, "Warning: ") for warning in explanation["warnings"]),
    ]
    return "\n".join(lines)


def verification_text(bundle: Bundle, result: Replay) -> str:
    """Name the hashes too, since only comparing them with a trusted record shows where a bundle is from."""
    explanation = bundle["explanation"]
    names = ("id", "prediction_id", "model", "version", "created_at", "tree_sha256", "model_sha256")
    facts = {name: explanation.get(name) for name in names} | {"sha256": bundle["sha256"]["explanation"]}
    if result["match"]:
        finding = f"Match: all {len(result['checked'])} fields and hashes that were recomputed are as stored."
    else:
        rows = [(entry["field"], repr(entry["stored"]), repr(entry["recomputed"])) for entry in result["mismatches"]]
        finding = f"MISMATCH: the bundle is not consistent.\n{table_text(('Field', 'Stored', 'Recomputed'), rows)}"
    return "\n\n".join([finding, table_text(("Explanation", ""), facts.items()), _wrapped(result["note"], "")])


def _contributions_text(explanation: Explanation, tree: FrozenTree | None) -> str:
    contributions = explanation["contributions"]
    shown, rest = contributions[:_MOST_CONTRIBUTIONS], contributions[_MOST_CONTRIBUTIONS:]
    effects = [(entry["feature"], value_words(entry["value"]), entry["effect"]) for entry in shown]
    if rest:
        total = [sum(column) for column in zip(*(entry["effect"] for entry in rest), strict=True)]
        effects.append((f"({counted(len(rest), 'other')})", "", total))
    rows = [
        ("(baseline)", "", *map(signed, explanation["baseline"])),
        *((name, value, *map(signed, effect)) for name, value, effect in effects),
        ("(score)", "", *map(signed, explanation["score"])),
    ]
    scores = score_names(tree) if tree else [f"score {index + 1}" for index in range(len(explanation["score"]))]
    return table_text(("Feature", "Value", *(f"Effect on {score}" for score in scores)), rows)


def _answer_words(answer: Answer, tree: FrozenTree | None) -> str:
    output = _per_output(list(map(rounded, answer["output"])), tree)
    return output if answer["label"] is None else f"{answer['label']} ({output})"


def _per_output(texts: list[str], tree: FrozenTree | None) -> str:
    if tree is None or len(texts) == 1:
        return ", ".join(texts)
    names = tree.classes or tree.document["outputs"]
    return ", ".join(f"{name}: {text}" for name, text in zip(names, texts, strict=True))


def _wrapped(text: str, lead: str) -> str:
    if not sys.stdout.isatty():
        return lead + visible(text)
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    return textwrap.fill(visible(text), width, initial_indent=lead, subsequent_indent=" " * len(lead))
