"""Approvals, and the policies that protect an alias."""

from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest

from tests.pages.configs import BARE, FAILING, PASSING
from tests.support import samples
from tests.support.api import problem
from tests.support.marks import on_both_databases
from treestill_service._cli.outcomes import as_junit, exit_status
from treestill_service._platform.jobs.shapes import Job
from treestill_service._transport import ApiError
from treestill_service.client import Client

pytestmark = on_both_databases


@pytest.fixture
def clients(guarded, keys):
    """The admin who made the models, a CI job and a reviewer."""
    secrets = guarded.root, keys.create("read", "distill"), keys.create("read", "approve")
    keys.client(guarded, secrets[-1])
    with (
        Client(guarded.url, secrets[0]) as root,
        Client(guarded.url, secrets[1]) as ci,
        Client(guarded.url, secrets[2]) as reviewer,
    ):
        yield root, ci, reviewer


def refusal(act):
    with pytest.raises(ApiError) as caught:
        act()
    return caught.value.status, caught.value.code, str(caught.value)


def test_a_protected_alias_moves_only_to_what_passed_and_was_approved(guarded, second_deployment, clients, name):
    root, ci, reviewer = clients
    guarded.distil(name, config=BARE, gate=FAILING)
    assert ci.set_alias(name, "unprotected", 1).gate_passed is False
    root.set_alias_policy(name, "live", require_gate=True, require_approval=True)

    def objection():
        status, code, detail = refusal(lambda: ci.set_alias(name, "live", 1))
        assert (status, code) == (409, "policy_not_met")
        return detail

    assert "failed its last gate and it has not been approved" in objection()
    assert refusal(lambda: root.approve(name, 1))[:2] == (403, "self_approval")
    assert refusal(lambda: ci.approve(name, 1))[:2] == (403, "forbidden")
    job = guarded.distil(name, config=BARE, base="1", gate=PASSING, promote="live")
    assert (job["promotion"]["status"], "not been approved" in job["promotion"]["detail"]) == ("blocked", True)
    blocked = Job.model_validate(job)
    assert (exit_status(blocked), 'failures="1"' in as_junit(blocked, None)) == (1, True)

    assert "lacks what it has failed before" in objection()
    root.set_alias_policy(name, "live", require_gate=True, require_approval=True, gate=PASSING)
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    reviewer.approve(name, 1, expires_at=tomorrow)
    with mock.patch("treestill_service._governance.queries.policies.now", lambda: tomorrow):
        assert "expired" in objection()
    reviewer.approve(name, 1, "rejected", comment="<b>No</b>")
    assert "rejected" in objection()
    assert "&lt;b&gt;No" in guarded.http.get(f"/models/{name}/controls").text
    assert second_deployment.run("approve", name, 1, url=guarded.url, api_key=guarded.root).returncode == 2
    reviewer.approve(name, 1)
    assert [approval.decision for approval in ci.approvals(name, 1)] == ["approved", "rejected", "approved"]
    assert (ci.set_alias(name, "live", 1).version, ci.alias(name, "live").waiver) == (1, None)
    assert [entry["passed"] for entry in ci.journal(model=name, kind="gate_run")] == [False, True]


def test_a_policy_can_name_its_gate_and_only_an_admin_can_waive_it(guarded, keys, clients, name):
    root, ci, _ = clients
    path = f"/v1/models/open/aliases/{name}"
    root.set_alias_policy("open", name, require_gate=True, gate=FAILING)
    for gate in (FAILING, PASSING):
        guarded.post("/v1/models/open/trees/1/gates", **gate)
    assert "failed its last gate" in refusal(lambda: root.set_alias("open", name, 1, reason="No waiver"))[2]
    assert refusal(lambda: ci.set_alias("open", name, 1, waiver="Urgent"))[:2] == (403, "forbidden")

    root.set_alias("open", name, 1, waiver="Incident 7")
    assert guarded.get(f"{path}/history")["items"][0]["waiver"] == "Incident 7"
    assert list(root.journal(model="open", kind="alias_move"))[-1]["waived"]
    problem(keys.client(guarded, keys.create("distill")).delete(path), 409, "policy_not_met")
    assert guarded.http.delete(path).is_success


def test_a_reviewer_decides_on_the_page(guarded, keys):
    reviewer = keys.client(guarded, keys.create("read", "approve"))
    assert "Decide on version 1" in reviewer.get("/models/open/controls").text
    form = {"decision": "approved", "comment": "Read the report"}
    assert "Read the report" in reviewer.post("/models/open/trees/1/approvals", data=form, follow_redirects=True).text


def test_a_key_for_one_model_follows_and_holds_only_that(guarded, keys):
    limited = keys.client(guarded, keys.create("admin", models=["open"]))
    (made,) = guarded.explain("open", [samples.ROW], black_box=False)
    pages = [limited.get("/v1/journal?limit=3").json()]
    while pages[-1]["next"]:
        pages.append(limited.get(pages[-1]["next"]).json())
    seen = [entry for page in pages for entry in page["items"]]
    assert seen == guarded.get("/v1/journal", model="open", limit=1000)["items"]
    assert ({entry["model"] for entry in seen}, seen[-1]["subject"]) == ({"open"}, made["id"])
    assert "hidden" not in limited.get("/v1/explanations/export?format=signed").text

    hold = guarded.post("/v1/holds", model="hidden", prediction_id="none", reason="Dispute")
    problem(limited.post(f"/v1/holds/{hold['id']}/release"), 404, "hold_not_found")
    for body in ({"model": "hidden"}, {"prediction_id": "shared-id"}):
        problem(limited.post("/v1/holds", json=body | {"reason": "Dispute"}), 403, "forbidden")
    guarded.post(f"/v1/holds/{hold['id']}/release")
