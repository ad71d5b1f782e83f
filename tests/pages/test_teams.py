"""Owners and descriptions, searching and filtering, and unknown filters."""

import json

from tests.pages.configs import BARE
from tests.support.api import problem
from tests.support.deployment import eventually
from tests.support.marks import on_both_databases
from treestill_service._app.spec import spec_text


@on_both_databases
def test_models_are_found_by_words_owner_and_standing(server, client, treestill, reader, name):
    first, second, third = (f"{name}-{letter}" for letter in "abc")
    for model in (first, second, third):
        server.distil(model, config=BARE, promote=None if model == second else "production")
    client.describe(first, owner=name, description="Prêts <b>ÉTUDIANTS</b>, 100%")
    assert treestill("describe", third, "--owner", name).returncode == 0
    reader.post(f"/models/{second}/description", data={"owner": "R&D", "description": "Cards"})
    client.approve(second, 1, "rejected")
    client.approve(third, 1)

    def found(search="", **filters):
        return [model.name for model in client.models(search=f"{name} {search}", **filters)]

    assert found("étudiants PRÊTS") == found("%") == found(owner=name, standing="unapproved") == [first]
    assert found(owner="R&D") == found(standing="not_live") == found(standing="rejected") == [second]
    assert found(standing="concerns") == found("cards") == [second]
    assert (found(standing="approved"), found(standing="failed_gate")) == ([third], [])
    assert [len(list(client.versions(second, standing=word))) for word in ("rejected", "approved")] == [1, 0]
    page = server.get("/v1/models", search=name, standing="live", limit=1)
    last = server.get(page["next"])
    assert ([item["name"] for item in page["items"] + last["items"]], last["next"]) == ([first, third], None)
    assert [item["name"] for item in json.loads(treestill("list", "--owner", name, "--json").stdout)] == [first, third]
    home = reader.get("/", params={"search": "", "owner": name, "standing": "unapproved"}).text
    assert [f'"/models/{model}"' in home for model in (first, second, third)] == [True, False, False]
    assert "&lt;b&gt;ÉTUDIANTS" in home

    cleared = client.describe(first, owner="")
    assert (cleared.owner, cleared.description[:5]) == (None, "Prêts")
    client.describe(first, owner=None)
    changes = server.get(f"/v1/models/{first}/descriptions")["items"]
    assert [change["owner"] for change in changes] == [None, name]
    assert [change.owner for change in client.descriptions(first)] == [None, name]
    assert treestill("describe", first).stdout.count("ÉTUDIANTS") == 2
    entries = eventually(lambda: server.get("/v1/journal", kind="description", model=first)["items"][1:])
    assert [entry["subject"] for entry in entries] == [str(changes[0]["id"])]
    for path in (f"/models/{first}", f"/models/{first}/history?of=descriptions"):
        assert f'<th scope="row">{name}</th>' in reader.get(path).text
    problem(server.http.patch(f"/v1/models/{name}", json={"owner": "x"}), 404, "model_not_found")
    problem(server.http.patch(f"/v1/models/{first}", json={"owner": "\0"}), 422, "invalid_request")


def test_every_list_refuses_an_unknown_or_repeated_filter(server, loans):
    lists = [
        path
        for path, methods in json.loads(spec_text())["paths"].items()
        if "Page" in str(methods.get("get", {}).get("responses")) or path.endswith(("export", "drift", "rejections"))
    ]
    assert len(lists) > 18
    for path in lists:
        address = path.format(name=loans, ref=1, alias="live", id="0")
        assert "'passed'" in problem(server.http.get(address, params={"passed": "false"}), 422, "invalid_request")
    problem(server.http.get("/v1/journal?kind=tag&kind=hold"), 422, "invalid_request")
    for page in ("", "jobs", "explanations", *(f"models/{loans}{rest}" for rest in ("", "/history", "/trees/1/drift"))):
        refusal = server.http.get(f"/{page}?passed=false", headers={"Accept": "text/html"})
        assert (refusal.status_code, "Unknown parameter" in refusal.text, "<html" in refusal.text) == (422, True, True)
