"""A validator asks how far a tree can be trusted."""

import hashlib

import pytest

from tests.support import samples
from tests.support.api import problem
from tests.support.marks import on_both_databases
from treestill import Tree
from treestill_service._transport import ApiError


@on_both_databases
def test_the_validators_workflow(server, client, name):
    config = samples.QUICK | {"stability_runs": 2, "group_by": ["region"]}
    assert client.wait(client.submit(name, samples.loan_model(), samples.loan_csv(), config=config)).version == 1

    version, report = client.version(name), client.fidelity(name)
    assert Tree.from_dict(version.tree).sha256 == version.sha256
    assert (report["verdict"]["grade"], report["holdout"]["n"]) == ("good", 120)
    low, high = report["holdout"]["intervals"]["r2"]
    assert 0.9 < low <= report["holdout"]["r2"] <= high
    assert [group["value"] for group in report["groups"][0]["groups"]] in (["north", "south"], ["south", "north"])
    assert report["stability"]["runs"] == 2
    assert report["verdict"]["summary"][:40] in server.http.get(f"/v1/models/{name}/trees/1/report.html").text

    young = samples.loan_table(900, seed=5).query("age < 40")
    rows = young.to_csv(index=False).encode()
    evaluation = client.evaluate(name, rows)
    assert (evaluation["version"], evaluation["metrics"]["n"]) == (1, len(young))
    assert evaluation["data_sha256"] == hashlib.sha256(rows).hexdigest()
    assert evaluation["leaf_shift"] > 0.4
    assert sum(leaf["shift"] for leaf in evaluation["leaves"]) == pytest.approx(0)

    path = f"/v1/models/{name}/trees/1/evaluations"
    assert server.get(path)["items"] == [evaluation] == [server.get(f"{path}/{evaluation['id']}")]
    assert client.fidelity(name) == report

    again = client.evaluate(name, samples.loan_csv())
    assert (evaluation["verdict"]["reliable"], again["verdict"]["grade"]) == (True, "unverified")
    assert "fitted to" in again["warnings"][0]


def test_a_poor_tree_gets_a_poor_verdict_and_its_explanations_say_so(server, name):
    server.distil(name, config=samples.QUICK | {"max_leaves": 1, "leaf": "constant"})
    verdict = server.get(f"/v1/models/{name}/trees/1/fidelity")["verdict"]
    assert (verdict["grade"], verdict["reliable"]) == ("poor", False)
    assert any("do not rely" in warning for warning in server.explain(name, [samples.ROW])[0]["warnings"])


def test_a_diff_locates_the_one_changed_effect(client, retrained):
    diff = client.diff(retrained, 1, "latest")
    assert (diff["before"], diff["after"], diff["rows_from"], diff["n"]) == (1, 2, 2, 120)
    assert {effect["feature"] for effect in diff["black_box"]["features"][:2]} == {"age", "debt"}
    assert "age <=" in diff["black_box"]["regions"][0]["rule"]
    assert diff["black_box"]["flipped"] > 0.1
    assert diff["black_box"]["mean_shift"][1] < 0
    # Debt only counts for the young, so being young changes sign with it.
    assert {sign["feature"]: sign["after"] for sign in diff["tree"]["signs"]} == {"debt": "lowers", "age": "raises"}


def test_a_new_config_changes_the_tree_and_not_the_black_box(server, client, name):
    server.distil(name)
    client.wait(client.submit(name, base=1, config=samples.QUICK | {"max_leaves": 1}))
    diff = client.diff(name, 1, 2)
    assert (diff["black_box"]["changed"], diff["tree"]["changed"]) == (False, True)


def test_an_evaluation_that_cannot_be_read_is_refused_and_not_kept(server, client, name):
    server.distil(name)
    path = f"/v1/models/{name}/trees/1/evaluations"
    with pytest.raises(ApiError, match="debt") as refusal:
        client.evaluate(name, samples.loan_table().drop(columns="debt").to_csv(index=False).encode())
    assert refusal.value.status == 422
    with pytest.raises(ApiError, match="cannot set 'max_leaves'"):
        client.evaluate(name, samples.loan_csv(), config={"max_leaves": 2})
    problem(server.http.get(f"{path}/absent"), 404, "evaluation_not_found")
    assert server.get(path)["items"] == []

    files = {"data": samples.loan_table().to_csv(index=False).encode("utf-16")}
    options = {"files": files, "data": {"config": '{"encoding": "utf-16"}'}, "headers": {"Idempotency-Key": name}}
    first, second = (server.http.post(path, **options).json() for _ in range(2))
    assert server.get(path)["items"] == [first] == [second]


def test_the_page_of_a_new_cutoff_shows_the_flipped_decisions_and_reordered_fitting_rows_are_recognised(
    server, client, name
):
    server.distil(name)
    client.wait(client.submit(name, base=1, config=samples.QUICK | {"cutoff": 0.2}))
    flips = client.diff(name, 1, 2)["black_box"]["flips"]
    page = server.http.get(f"/models/{name}/diff?before=1&after=2").text
    assert flips[0][1] > 0 == flips[1][0]
    assert ("Which decisions flipped" in page, "Nothing: the two model files" in page) == (True, False)

    evaluation = client.evaluate(name, samples.loan_table()[::-1].to_csv(index=False).encode())
    assert evaluation["verdict"]["grade"] == "unverified"
    assert "80% of these rows are also fitting rows" in evaluation["warnings"][0]


def test_versions_that_no_table_serves_are_named_with_their_columns(server, client, name):
    server.distil(name)
    rows = samples.loan_table().rename(columns={"home": "tenure"}).to_csv(index=False).encode()
    config = samples.QUICK | {"inputs": {"home": "tenure"}}
    assert client.wait(client.submit(name, samples.loan_model(), rows, config=config)).version == 2
    with pytest.raises(ApiError, match="only version 1 reads 'home', and only version 2 reads 'tenure'") as refusal:
        client.diff(name, 1, 2)
    assert refusal.value.status == 422
