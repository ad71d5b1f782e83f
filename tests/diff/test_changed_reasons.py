"""Whether two versions would tell a row other reasons."""

import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.ensemble import GradientBoostingRegressor

from tests.support import samples
from treestill._diff.reasons import _real_shares, _Told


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


def test_exact_reasons_count_as_they_are_served_and_reliance_is_the_reports(server, client, name):
    random = np.random.default_rng(0)
    cells = random.normal(size=(900, 7)).astype(np.float32)
    target = cells.sum(axis=1) + 3 * cells[:, 0] * (cells[:, 1] > 1) + random.normal(size=900) / 4
    table = pd.DataFrame(cells, columns=[*"abcdefg"])
    data, unseen = (rows.to_csv(index=False).encode() for rows in (table[:600], table[600:]))
    gate = {"checks": [{"metric": "diff.reliance_shift", "max": 1}]}
    for trees in (60, 59):  # So small a change is well within any allowance for sampling.
        model = GradientBoostingRegressor(n_estimators=trees, random_state=0).fit(cells, target)
        content, fields = to_onnx(model, cells[:1]).SerializeToString(), {"gate": gate, "promote": "live"}
        server.distil(name, content, data, evaluation=unseen, config=samples.QUICK | {"seed": trees}, **fields)
    old, new = (
        [
            [code["code"] for code in one["reason_codes"]]
            for one in client.explain(name, table[600:].to_dict("records"), ref)
        ]
        for ref in (1, 2)
    )
    found, pairs = client.diff(name, 1, 2), [*zip(old, new, strict=True)]
    assert found["reasons"]["first_changed"] == np.mean([before[0] != after[0] for before, after in pairs]) > 0
    assert found["reasons"]["set_changed"] == np.mean([set(before) != set(after) for before, after in pairs]) > 0

    reported = {entry["feature"]: entry["share"] for entry in client.fidelity(name, 2)["reliance"]}
    assert {entry["feature"]: entry["after"] for entry in found["reliance"]} == pytest.approx(reported, abs=0.02)
    assert server.get(f"/v1/models/{name}/trees/2/gates")["items"][0]["checks"][0]["value"] == found["reliance_shift"]


@pytest.mark.parametrize("change", [0.0, 0.05, 0.15, 0.6])
def test_real_changes_are_counted_though_no_one_row_shows_them_beyond_its_errors(change):
    random, error, shape = np.random.default_rng(0), 0.1, (10, 20_000, 1)
    before = random.normal(size=shape)
    after = before + change * random.normal(size=shape)

    def told(effects):
        noise = error * random.normal(size=shape)
        estimates = effects + noise - noise.mean(axis=0)  # They add up to the output.
        by_feature = dict(enumerate(estimates)), dict(enumerate(np.full(shape, error**2)))
        return _Told([None] * shape[1], estimates.argmax(axis=0).tolist(), *by_feature)

    old, new = told(before), told(after)
    counted = _real_shares(old, new, [0], np.ones(1)) * np.not_equal(old.codes, new.codes)[:, 0]
    assert counted.mean() == pytest.approx((before.argmax(axis=0) != after.argmax(axis=0)).mean(), abs=0.015)
