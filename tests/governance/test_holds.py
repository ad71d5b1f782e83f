"""What is under a legal hold cannot be deleted, by request or by age."""

from tests.governance.test_erasure import WHY, own_table
from tests.support.api import problem
from tests.support.deployment import eventually
from tests.support.marks import on_both_databases
from tests.support.samples import ROW

pytestmark = on_both_databases


def test_a_hold_stops_every_way_to_delete_and_retention_waits_for_its_release(server, client, name):
    server.distil(name, data=own_table(name))
    failed = server.finish(server.submit(name, b"not a model", own_table(name)))
    held, _, _ = server.explain(name, [ROW] * 3, prediction_ids=[name, None, f"{name}-2"], black_box=False)
    hold, version = client.hold("Dispute 114", prediction_id=name), f"/v1/models/{name}/trees/1"

    def refused(path, **body):
        problem(server.http.post(path, json=body | WHY), 409, "on_hold")

    refused("/v1/erasures", prediction_id=name)
    refused("/v1/erasures", id=held["id"], dry_run=True)
    refused(f"{version}/withdraw")
    refused(f"{version}/purge")
    assert server.http.get(f"{version}/tables/data").is_success

    whole = client.hold("Inquiry", model=name)
    refused(f"/v1/jobs/{failed['id']}/purge")
    sweep = {"before": "2999-01-01", "model": name, **WHY}
    assert server.post("/v1/erasures", skip_held=True, **sweep) == {"erased": 0, "held": 3, "tombstone": None}
    assert client.release_hold(whole.id, reason="Closed") == client.release_hold(whole.id)
    refused("/v1/erasures", **sweep)
    assert server.post("/v1/erasures", dry_run=True, **sweep) == {"erased": 2, "held": 1, "tombstone": None}
    assert hold in client.holds(active=True)
    assert "Dispute 114" in server.http.get(f"/models/{name}/controls").text

    assert client.set_retention(name, 1e-6) == client.retention(name)
    eventually(lambda: list(client.find_explanations(model=name)) == [held])
    client.release_hold(hold.id)
    eventually(lambda: not list(client.find_explanations(model=name)))
    assert "retention period" in problem(server.http.get(f"/v1/explanations/{held['id']}"), 410, "explanation_erased")
    client.set_retention(name, None)
    assert server.post(f"{version}/withdraw", **WHY)["versions"] == [f"{name}/1"]


def test_a_hold_needs_a_subject_and_a_period_must_be_positive(server, loans):
    problem(server.http.post("/v1/holds", json=WHY), 422, "invalid_request")
    problem(server.http.post("/v1/holds", json=WHY | {"model": "absent"}), 404, "model_not_found")
    for body in ({}, {"explanation_days": 0}, {"explanation_days": -1}):
        problem(server.http.put(f"/v1/models/{loans}/retention", json=body), 422, "invalid_request")
