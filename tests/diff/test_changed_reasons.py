"""Whether two versions would tell a row other reasons."""

from tests.support import samples


def test_another_seed_is_no_change(server, client, name):
    for seed in (1, 2):
        server.distil(name, config=samples.QUICK | {"seed": seed})
    reasons = client.diff(name, 1, 2)["reasons"]
    assert reasons["n"] >= 100 and reasons["first_changed"] < 0.03 and reasons["set_changed"] < 0.03


def test_a_gate_stops_other_reasons_and_the_summary_names_them(server, client, name, treestill, tmp_path):
    server.distil(name, promote="live")
    (tmp_path / "model.onnx").write_bytes(samples.loan_model(debt_effect=-3))
    (tmp_path / "gate.toml").write_text('checks = [{metric = "diff.reasons.first_changed", max = 0.1}]')
    files = "--model", tmp_path / "model.onnx", "--gate", tmp_path / "gate.toml"
    ran = treestill("distill", name, *files, "--promote", "live", "--format", "markdown")
    reasons = client.diff(name, 1, 2)["reasons"]
    assert ran.returncode == 1 and reasons["first_changed"] > 0.2
    assert server.get(f"/v1/models/{name}/trees/2/gates")["items"][0]["checks"][0]["value"] == reasons["first_changed"]
    assert sum(own["n"] for own in reasons["by_class"]) == reasons["n"]
    page, move = f"/models/{name}/diff?before=1&after=2", "{before} → {after}".format(**reasons["moves"][0])
    assert move in ran.stdout and page in ran.stdout and move in server.http.get(page).text
    assert not [*client.find_explanations(model=name)]

    client.set_reason_codes(name, [{"code": "ALL", "columns": [*samples.ROW], "text": "Everything"}])
    assert {move[side] for move in client.diff(name, 1, 2)["reasons"]["moves"] for side in ("before", "after")} <= {
        "ALL",
        None,
    }
