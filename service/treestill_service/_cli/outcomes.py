"""An ended job as a terminal table, JSON, Markdown or JUnit XML."""

import re
from collections.abc import Mapping, Sequence
from xml.etree import ElementTree

from treestill._gate import CheckResult
from treestill._render import leaf_fidelity_words, rounded, visible
from treestill._report import FidelityReport, only_class
from treestill_service._cli.options import CHECK_FAILED, COULD_NOT_RUN
from treestill_service._cli.printing import json_text, table_text
from treestill_service._platform.jobs.shapes import Job

_HEADINGS = ("Status", "Metric", "Bound", "Value", "Detail")
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$@#]")


def exit_status(job: Job) -> int:
    if (job.gate is not None and not job.gate.passed) or _policy_objection(job):
        return CHECK_FAILED
    return COULD_NOT_RUN if fault_of(job) else 0


def fault_of(job: Job) -> str | None:
    """Say why the job could not do what was asked. A gate that fails is an answer, not a fault."""
    if job.status != "succeeded":
        return visible(job.error.detail) if job.error else f"Job {job.id} was cancelled."
    return job.promotion.detail if job.promotion and job.promotion.status == "superseded" else None


def _policy_objection(job: Job) -> str | None:
    is_blocked = job.promotion is not None and job.promotion.status == "blocked"
    return job.promotion.detail if job.promotion and is_blocked and (job.gate is None or job.gate.passed) else None


def checks_text(checks: list[CheckResult]) -> str:
    return table_text(_HEADINGS, map(_cells, checks))


def as_table(job: Job, report: FidelityReport | None) -> str:
    checks = [checks_text(job.gate.checks)] if job.gate else []
    opening = "\n".join(map(visible, [_headline(job), *_fidelity_lines(report)]))
    return "\n\n".join(filter(None, [opening, *checks, "\n".join(_closing_lines(job))]))


def as_json(job: Job, report: FidelityReport | None) -> str:
    fidelity = report and {
        "verdict": report["verdict"],
        "holdout": report["holdout"],
        "rules_broken": report.get("rules_broken"),
        "accuracy": report["accuracy"],
    }
    return json_text(job.model_dump(mode="json") | {"fidelity": fidelity})


def as_markdown(
    job: Job, report: FidelityReport | None, changes: Sequence[str] = (), links: Mapping[str, str] | None = None
) -> str:
    """`changes` are the diff's own words."""
    fault = [job.error.detail] if job.error else []
    blocks = [f"### {_escaped(_headline(job))}", "\n".join(f"- {_escaped(change)}" for change in changes)]
    blocks.append(" · ".join(f"[{words}](<{address}>)" for words, address in (links or {}).items()))
    blocks = [*filter(None, blocks), *map(_escaped, [*fault, *_fidelity_lines(report)])]
    if job.gate is not None:
        rows = [_HEADINGS, ["---"] * len(_HEADINGS), *map(_cells, job.gate.checks)]
        blocks.append("\n".join(f"| {' | '.join(map(_escaped, row))} |" for row in rows))
    return "\n\n".join([*blocks, *map(_escaped, _closing_lines(job))])


def as_junit(job: Job, report: FidelityReport | None) -> str:
    """One case per check. A fault is one more case, with an error, so that it cannot show as a pass."""
    suite = ElementTree.Element("testsuite", name=f"treestill {job.model}")

    def add_case(name: str, tag: str, text: str) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname=f"treestill.{job.model}", name=visible(name))
        attributes = {} if tag == "system-out" else {"message": visible(text)}
        ElementTree.SubElement(case, tag, attributes).text = visible(text)

    for check in job.gate.checks if job.gate else ():
        tag = {"failed": "failure", "skipped": "skipped"}.get(check["status"], "system-out")
        warning = "Warning: " if check["status"] == "warned" else ""
        add_case(f"{check['metric']} {_bound(check)}", tag, warning + check["detail"])
    if objection := _policy_objection(job):
        add_case("policy", "failure", objection)
    if fault := fault_of(job):
        add_case("distillation", "error", fault)
    elif job.gate is None:
        add_case("distillation", "system-out", _headline(job))
    counts = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    totals = {name: str(len(suite.findall(path))) for name, path in counts.items()}
    suite.attrib |= totals
    notes = [_headline(job), *_fidelity_lines(report), *_closing_lines(job)]
    ElementTree.SubElement(suite, "system-out").text = "\n".join(map(visible, notes))
    root = ElementTree.Element("testsuites", totals)
    root.append(suite)
    ElementTree.indent(root)
    # ASCII with character references reads the same whatever encoding the output has.
    return ElementTree.tostring(root, "us-ascii", xml_declaration=False).decode()


def _headline(job: Job) -> str:
    if job.status != "succeeded":
        return f"{job.model}: no version was made."
    if job.reused:
        return f"{job.model}: version {job.version} exists already, from the same files and config."
    return f"{job.model}: published version {job.version}."


def _fidelity_lines(report: FidelityReport | None) -> list[str]:
    if report is None:
        return []
    figures = dict(report["holdout"] or {})
    if report["holdout"] and only_class(report["holdout"]) is not None:
        del figures["agreement"]
    held_out = [f"Held-out fidelity: {leaf_fidelity_words(figures)}."] if figures else []
    broken = [f"Rule broken: {rule['detail']}" for rule in report.get("rules_broken", ())]
    errors = (
        [f"Against the truth: {line}" for line in report["accuracy"].get("findings", ())] if report["accuracy"] else []
    )
    return [*broken, *errors, *held_out, f"Verdict ({report['verdict']['grade']}): {report['verdict']['summary']}"]


def _closing_lines(job: Job) -> list[str]:
    lines = [job.promotion.detail] if job.promotion else []
    if job.gate is None:
        return lines
    baseline = "" if job.gate.baseline_version is None else f" Its baseline was version {job.gate.baseline_version}."
    return [job.gate.summary + baseline, *lines]


def _cells(check: CheckResult) -> tuple[str, ...]:
    status = check["status"].upper() if check["status"] == "failed" else check["status"]
    value = "n/a" if check["value"] is None else rounded(check["value"])
    return status, check["metric"], _bound(check), value, check["detail"]


def _bound(check: CheckResult) -> str:
    return f"{check['bound']} {check['limit']:.12g}"


def _escaped(text: str) -> str:
    """An underscore within a word is never markup, and metrics read better without a backslash."""
    return re.sub(r"(?<=[^\W_])\\_(?=[^\W_])", "_", _MARKUP.sub(r"\\\g<0>", visible(text)))
