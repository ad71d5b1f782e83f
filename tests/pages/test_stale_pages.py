"""Pages that stay open while a session ends, a colleague decides, a job finishes or a file changes."""

import os

import pytest
from playwright.sync_api import expect

from tests.pages.configs import BARE
from tests.pages.reading import values_of, words
from tests.support import samples
from tests.support.marks import on_both_databases


@pytest.mark.parametrize(
    "form", ["trees/1/approvals", "trees/1/promotions", "description", "trees/1/explain", "cancel"]
)
def test_every_form_leads_back_to_a_page_after_signing_in(guarded, keys, form):
    client = keys.client(guarded)
    client.headers["Accept"] = "text/html"
    path = f"/jobs/{guarded.jobs['open']['id']}/cancel" if form == "cancel" else f"/models/open/{form}"
    signing_in = client.post(path, follow_redirects=True)
    entries = {"key": keys.secrets["root"], "next": signing_in.url.params["next"]}
    back = client.post("/sign-in", data=entries, follow_redirects=True)
    assert (back.status_code, back.url.path.startswith("/models/open")) == (200, True)


def test_a_comment_outlasts_its_session_and_a_colleagues_decision(page, guarded, keys, second_deployment, name):
    def sign_in():
        page.locator("[name=key]").fill(key)
        page.get_by_role("button", name="Sign in", exact=True).click()

    guarded.distil(name, config=BARE | {"prohibited": ["income"]})
    key, path = keys.create("read", "approve"), f"/v1/models/{name}/trees/1/approvals"
    record = page.get_by_role("button", name="Record the decision")
    page.goto(f"{guarded.url}/models/{name}")
    sign_in()
    expect(page.get_by_text("Broken rule")).to_be_visible()
    page.get_by_label("Approve", exact=True).check()
    page.get_by_label("Comment").fill("Read it all")
    second_deployment.query("UPDATE sessions SET expires_at = created_at")
    record.click()
    sign_in()
    expect(page.get_by_label("Comment")).to_have_value("Read it all")

    guarded.post(path, decision="rejected")
    record.click()
    expect(page.get_by_role("alert")).to_contain_text("root rejected this version")
    record.click()
    expect(page.get_by_role("alert")).to_have_count(0)
    decisions = [(one["decision"], one["comment"]) for one in guarded.get(path)["items"]]
    assert decisions == [("rejected", None), ("approved", "Read it all")]


def test_a_promotion_is_confirmed(server, reader, name):
    server.distil(name, config=BARE)
    moved = reader.post(f"/models/{name}/trees/1/promotions", data={"target": "production "})
    assert "production now points to version 1" in words(moved) and values_of(moved, "seen") == [""]


def test_the_home_page_shows_what_a_finished_job_made(page, deployment):
    server = deployment.host(workers=0)
    server.submit("awaited", config=BARE)
    page.goto(server.url)
    expect(page.get_by_text("There are no models yet")).to_be_visible()
    deployment.host()
    expect(page.get_by_role("link", name="Version 1")).to_be_visible(timeout=90_000)


def test_a_choice_ends_with_its_file_and_a_changed_file_is_named(page, server, loans, tmp_path):
    old, new = tmp_path / "old.csv", tmp_path / "new.csv"
    text = samples.loan_table(20).assign(prediction_id="Müller").to_csv(index=False)
    old.write_text(text, "cp1252")
    new.write_text(text, "utf-8")
    page.goto(f"{server.url}/models/{loans}/trees/1/explain-file")
    send = page.get_by_role("button", name="Upload and explain")
    page.locator("[name=data]").set_input_files(old)
    page.locator("[name=id_column]").fill("absent")  # So the second job fails too, and the form stays.
    send.click()
    page.get_by_role("button", name="cp1252").click(timeout=90_000)
    expect(page.locator("[name=encoding]")).to_have_value("cp1252")
    expect(page.locator("#job")).to_contain_text("absent", timeout=90_000)
    page.locator("[name=data]").set_input_files(new)
    expect(page.locator("[name=encoding]")).to_have_value("")

    page.locator("[name=data]").evaluate("input => input.files[0].text()")
    new.write_text(text * 2)
    os.utime(new, (0, 1000))
    send.click()
    expect(page.locator("#failure")).to_contain_text("new.csv has changed", timeout=30_000)


@on_both_databases
def test_a_broken_rule_shows_wherever_its_version_is_listed(server, reader, name):
    server.distil(name, config=BARE | {"expected_directions": {"income": "down"}})
    server.distil(name, config=BARE | {"prohibited": ["income"]}, promote="production")
    assert [one["concerns"] for one in server.get(f"/v1/models/{name}/trees")["items"]] == [[], ["Breaks a rule"]]
    model = f"/models/{name}"
    for path in (
        f"/?search={name}",
        model,
        f"{model}/trees/2",
        f"{model}/trees/2/explain",
        f"{model}/diff?before=1&after=2",
    ):
        assert "Breaks a rule" in words(reader.get(path)), path
