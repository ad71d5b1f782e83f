"""The controls and the journal, from the command line."""

import json

from tests.support.api import problem


def test_policies_holds_and_retention_are_set_and_the_journal_shows_them(server, treestill, name, tmp_path):
    def printed(*arguments):
        result = treestill(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    server.distil(name, config={"algorithm": "cart", "stability_runs": 0, "attribution_calls": 0})
    (gate := tmp_path / "gate.json").write_text('{"checks": [{"metric": "holdout.r2", "min": 0}]}')
    needs = f"{name}: 'live' needs a passed run of its own gate and an approval."
    assert printed("protect", name, "live", "--gate", gate, "--require-approval") == needs
    assert printed("protect", name, "live") == needs
    problem(server.http.put(f"/v1/models/{name}/aliases/live", json={"version": 1}), 409, "policy_not_met")
    assert treestill("promote", name, "live", "1").returncode == 2
    assert treestill("promote", name, "live", "1", "--waiver", "Urgent", "--expected-version", "2").returncode == 2
    assert printed("promote", name, "live", "latest", "--waiver", "Urgent", "--reason", "Fix").endswith("version 1.")
    assert server.get(f"/v1/models/{name}/aliases/live").items() >= {"waiver": "Urgent", "reason": "Fix"}.items()
    assert printed("protect", name, "live", "--lift").endswith("needs nothing.")

    printed("approve", name, "1", "--reject")
    assert "; rejected" in printed("list", name)
    assert printed("show", name).endswith("Concerns: Rejected.")

    hold = printed("hold", "--model", name, "--reason", "Inquiry")
    page = server.http.get(f"/models/{name}/controls").text
    assert hold in page
    assert "entries were signed" in page
    assert json.loads(printed("release-hold", hold, "--json"))["released_at"]

    assert printed("retention", name, "--days", "730") == printed("retention", name)
    assert printed("retention", name, "--lift").endswith("for good.")
    for wrong in (["retention", name, "--days", "nan"], ["hold", "--reason", "x"], ["journal", "--kind", "x"]):
        assert treestill(*wrong).returncode == 2

    kinds = [json.loads(line)["kind"] for line in printed("journal", "--model", name).splitlines()]
    assert kinds[-7:] == ["alias_move", "alias_policy", "approval", "hold", "hold_release", *["retention_policy"] * 2]
