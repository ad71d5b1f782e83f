"""A job's result in the four forms, and its exit status."""

import json
from xml.etree import ElementTree

import pytest

from treestill_service._cli import outcomes
from treestill_service._platform.jobs.shapes import Job

ODD = "a|b <i>&\x1b[31m\n`ü` [x](y)"


def job(*statuses, promotion="promoted"):
    record = {"id": "1", "model": "loans", "version": 2, "created_at": "2026-01-01T00:00:00Z", "created_by": None}
    check = {"metric": f"groups.{ODD}", "bound": "min", "limit": 0.9, "level": "fail", "value": None, "baseline": None}
    checks = [check | {"status": status, "detail": ODD} for status in statuses]
    gate = record | {"baseline_version": 1, "passed": "failed" not in statuses, "summary": "So.", "job_id": "1"}
    return Job(
        **record,
        **dict.fromkeys(("stage", "error", "started_at", "finished_at", "cancelled_by")),
        status="succeeded",
        progress=1,
        attempts=1,
        gate=gate | {"checks": checks},
        promotion={"alias": "live", "status": promotion, "previous_version": 1, "detail": "Then."},
    )


@pytest.mark.parametrize(
    ("ended", "status", "counts"),
    [
        (job("passed", "warned", "skipped"), 0, ("3", "0", "0", "1")),
        (job("passed", "failed", promotion="blocked"), 1, ("2", "1", "0", "0")),
        (job("passed", promotion="superseded"), 2, ("2", "0", "1", "0")),
    ],
)
def test_junit_agrees_with_the_exit_status(ended, status, counts):
    suites = ElementTree.fromstring(outcomes.as_junit(ended, None))
    assert outcomes.exit_status(ended) == status
    assert tuple(map(suites.get, ("tests", "failures", "errors", "skipped"))) == counts


def test_a_groups_name_stays_text_in_every_form():
    ended = job("failed")
    assert json.loads(outcomes.as_json(ended, None))["gate"]["checks"][0]["detail"] == ODD
    shown = "a|b <i>&\\u001b[31m\\u000a`ü` [x](y)"
    assert shown in outcomes.as_table(ended, None)
    assert ElementTree.fromstring(outcomes.as_junit(ended, None)).find(".//failure").text == shown
    assert r"| a\|b \<i\>\&\\u001b\[31m\\u000a\`ü\` \[x\](y) |" in outcomes.as_markdown(ended, None)
