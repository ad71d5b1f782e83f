"""The pages say which version is live, who made it so, and what is known against each."""

import html
import re

import pytest
import sqlalchemy as sa
from playwright.sync_api import expect

from tests.pages.browsing import check_access, check_layout, press
from tests.pages.configs import BARE, FAILING, PASSING
from tests.pages.reading import values_of, words
from tests.support import samples
from tests.support.marks import on_both_databases, on_sqlite
from treestill_service._platform.database import tables
from treestill_service._versions.standing import live_alias


def distil_twice(server, name):
    """Version 1 is live, and version 2 has failed its gate. Both are graded good."""
    server.distil(name, config=BARE, gate=PASSING, promote="production")
    server.distil(name, samples.loan_model(debt_effect=2.9), config=BARE, gate=FAILING)
    assert [one["grade"] for one in server.get(f"/v1/models/{name}/trees")["items"]] == ["good", "good"]


def shifted_table():
    table = samples.loan_table(300, seed=5)
    return table.assign(income=table["income"] - 300, debt=table["debt"] * -4).drop(columns="region")


def row_of(response, name):
    (row,) = (row for row in response.text.split("<tr>") if f"<strong>{name}</strong>" in row)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", row.partition("</tr>")[0])).split())


@pytest.mark.parametrize(
    ("aliases", "live"),
    [
        (["live", "Production", "staging"], "Production"),
        (["stable", "staging"], "stable"),
        (["staging"], None),
        (["eu-canary"], None),
        (["eu", "us"], None),
        (["baseline"], None),
    ],
)
def test_which_alias_is_live(aliases, live):
    assert live_alias(aliases) == live


@pytest.mark.parametrize(
    ("aliases", "protected", "live"),
    [
        (["Production", "production"], [], "production"),
        (["Production", "production"], ["Production"], "Production"),
        (["Production", "prod", "mine"], ["production"], None),
        (["production", "live"], ["live"], "live"),
        (["production"], ["champion", "staging"], "production"),
        (["stable", "mine"], ["stable"], "stable"),
    ],
)
def test_an_open_alias_does_not_take_the_place_of_a_protected_one(aliases, protected, live):
    assert live_alias(aliases, protected) == live


@on_both_databases
def test_no_page_shows_only_good_for_a_version_with_something_against_it(server, reader, name):
    def concerns(number):
        return server.get(f"/v1/models/{name}/trees")["items"][number - 1]["concerns"]

    distil_twice(server, name)
    model, api = f"/models/{name}", f"/v1/models/{name}"
    home = row_of(reader.get("/?limit=1000"), name)
    assert "Version 1 production ✓ Good" in home and "Version 2 ✗ Failed its gate Good when made" in home
    assert f'href="{model}/trees/production/explain"' in reader.get(model).text
    assert "Version 2 is not live. production points to version 1" in words(reader.get(f"{model}/trees/2/explain"))
    assert re.search("made version 1. [^.]*'production'", words(reader.get("/jobs", params={"model": name})))
    server.post(f"{api}/trees/2/gates", **PASSING)
    server.post(f"{api}/trees/2/approvals", decision="rejected")
    assert concerns(2) == ["Rejected", "Failed an earlier gate"]

    for table in (shifted_table(), samples.loan_table(300, seed=6)):
        assert server.http.post(f"{api}/trees/1/evaluations", files={"data": table.to_csv(index=False)}).is_success
        assert re.match("Poor (on new rows|in an earlier evaluation)", concerns(1)[0])
    server.explain(name, [samples.ROW], "production")
    assert not server.get(f"{api}/trees/1/drift")["drifted"]
    assert re.search("Version 1 is live.*No drift found, with a warning", words(reader.get(f"{model}/trees/1/drift")))
    assert "Drift not measured" in row_of(reader.get("/?limit=1000"), name)
    server.explain(name, shifted_table().to_dict("records"), "production")
    assert server.get(f"{api}/trees/1/drift")["drifted"]
    assert not server.get(f"{api}/trees/1/drift", until="2020-01-01")["drifted"]
    assert concerns(1) == ["Explained rows have drifted", "Poor in an earlier evaluation"]
    assert "✓ Good" not in row_of(reader.get("/?limit=1000"), name)
    for path in (model, f"{model}/trees/1", f"{model}/trees/1/explain", f"{api}/trees/1/report.html"):
        assert "Explained rows have drifted" in reader.get(path).text

    server.http.delete(f"{api}/aliases/production")
    for alias, said in [("eu", "Version 1 is taken to be live"), ("us", "It is not known which version is live")]:
        server.http.put(f"{api}/aliases/{alias}", json={"version": 1})
        for path in (model, f"{model}/trees/1/explain"):
            assert said in words(reader.get(path))
    assert "It may be any of 'eu', 'us'" in row_of(reader.get("/?limit=1000"), name)
    for alias in ("eu", "us"):
        server.http.delete(f"{api}/aliases/{alias}")
    server.post(f"{api}/trees/2/withdraw", reason="Wrong file")
    text = words(reader.get(model, params={"version": 2}))
    assert "No version is live" in text and "Wrong file" in text and "✗ Failed" in text and "Promote" not in text
    assert "No version is live" in words(reader.get(f"{model}/trees/latest/explain"))
    assert "no version 9" in words(reader.get(model, params={"version": 9}), 404)


def test_the_forms_keep_to_scopes_policies_and_what_the_page_showed(guarded, keys, name):
    def promote(client, number, **entries):
        return client.post(f"{model}/trees/{number}/promotions", data=entries, follow_redirects=True)

    distil_twice(guarded, name)
    model, api, root = f"/models/{name}", f"/v1/models/{name}", guarded.http
    viewer = keys.client(guarded, keys.create("read"))
    deployer = keys.client(guarded, keys.create("read", "distill", name=f"deployer-{name}"))
    reviewer = keys.client(guarded, keys.create("read", "approve"))
    root.put(f"{api}/aliases/production/policy", json={"require_gate": True})
    assert "<fieldset" not in viewer.get(model).text and promote(reviewer, 2, alias="x").status_code == 403
    assert values_of(root.get(model), "decision") == ["rejected"]

    form = {"decision": "approved", "token": values_of(reviewer.get(model), "token")[0], "comment": "<b>Read</b>"}
    stale = reviewer.post(f"{model}/trees/2/approvals", data=form | {"until": "2020-01-01"})
    assert "after today" in words(stale, 422) and "&lt;b&gt;Read" in stale.text
    for _ in range(2):
        reviewer.post(f"{model}/trees/2/approvals", data=form | {"until": "2099-01-01"})
    (approval,) = guarded.get(f"{api}/trees/2/approvals")["items"]
    assert approval["expires_at"].startswith("2099-01-01")

    offer = deployer.get(model, params={"version": 2})
    assert values_of(offer, "target") == ["production 1", ""] and 'name="waiver"' not in offer.text
    assert "failed its last gate" in words(promote(deployer, 2, target="production 1"), 409)
    assert "scope 'admin'" in words(promote(deployer, 2, target="production 1", waiver="Please"), 403)
    assert "exists already" in words(promote(deployer, 2, alias="production"), 409)
    assert "cannot be an alias" in words(promote(deployer, 2, alias="9 lives"), 422)
    for _ in range(2):
        moved = words(promote(root, 2, target="production 1", reason="Rates rose", waiver="Incident 7"))
    assert "by root. Rates rose Policy waived Incident 7 It had failed its gate." in moved
    assert "changed after the page was loaded" in words(promote(deployer, 1, target="production "), 409)
    assert re.search(f"Version 1 is live .* by deployer-{name}", words(promote(deployer, 1, target="production 2")))
    assert [move["version"] for move in guarded.get(f"{api}/aliases/production/history")["items"]] == [1, 2, 1]


def copy_version(database, count):
    """Distilling this many would take minutes."""
    with database.write() as connection:
        job, version, body = (
            connection.execute(sa.select(table)).one()._asdict()
            for table in (tables.jobs, tables.versions, tables.version_bodies)
        )
        for number in range(2, count + 1):
            job_id = f"{job['id'][:-3]}{number:03x}"
            connection.execute(tables.jobs.insert().values(job | {"id": job_id}))
            connection.execute(
                tables.versions.insert().values(version | {"id": number, "version": number, "job_id": job_id})
            )
            connection.execute(tables.version_bodies.insert().values(body | {"version_id": number}))


@on_sqlite
def test_an_old_live_version_and_every_record_can_be_reached_among_130_versions(deployment):
    def pages(path):
        found = [server.http.get(path)]
        while link := re.search('href="([^"#]+)[^"]*" rel="next"', found[-1].text):
            found.append(server.http.get(html.unescape(link[1])))
        return found

    server = deployment.host()
    server.distil("many", config=BARE, promote="production")
    with deployment.database() as database:
        copy_version(database, 130)
    for number in range(120, 131):
        server.http.put("/v1/models/many/aliases/staging", json={"version": number})
    listed = pages("/models/many")
    numbers = [int(one) for page in listed for one in re.findall(r"<strong>Version&nbsp;(\d+)", page.text)]
    assert (numbers, len(listed)) == (list(range(130, 0, -1)), 7)
    assert all("Version 1 is live" in words(page) for page in listed)
    assert values_of(listed[3], "before") + values_of(listed[3], "after") == ["1", "130"]
    assert "Promote version 57" in words(server.http.get("/models/many?version=57"))
    assert words(listed[0]).count("To version") == 5 and "Alias history, in full" in words(listed[0])
    assert sum(words(page).count("To version") for page in pages("/models/many/history?limit=5")) == 12


def test_approving_and_promoting_by_keyboard_with_nothing_for_axe_to_fault(page, faults, server, name):
    def choose(label):
        page.get_by_role("radio", name=re.compile(f"^ ?{label}")).focus()
        page.keyboard.press("Space")

    distil_twice(server, name)
    server.http.put(f"/v1/models/{name}/aliases/production/policy", json={"require_approval": True})
    server.explain(name, shifted_table().to_dict("records"), "production")
    page.goto(f"{server.url}/models/{name}")
    expect(page.locator("#live")).to_contain_text("Explained rows have drifted", timeout=60_000)
    check_layout(page)
    check_access(page, 390)
    expect(page.get_by_role("img", name="Drift, rates and rows")).to_have_count(1)

    press(page, "link", "Review the latest")
    choose("Approve")
    press(page, "button", "Record the decision")
    choose("production")
    page.get_by_label("Reason").fill("Rates rose")
    press(page, "button", "Promote version 2")
    expect(page.locator("#live")).to_contain_text(
        re.compile("Version 2 is live.*Failed its gate.*Rates rose", re.DOTALL)
    )
    for path in (f"/models/{name}/history", "/?limit=5"):
        page.goto(server.url + path)
        check_layout(page)
        check_access(page, 1280)
    assert faults == []
