"""Sending files, following their jobs and listing them: in Chromium, and without a script."""

import io
import json
import re

import pandas as pd
import pytest
from onnx import TensorProto, helper
from playwright.sync_api import expect

from tests.pages.browsing import check_access, check_layout, press
from tests.pages.configs import BARE
from tests.pages.reading import values_of, words
from tests.pages.test_in_a_browser import choose, fill_upload_form
from tests.support import samples
from tests.support.marks import on_both_databases, on_sqlite

EXPLAIN_FILE = "/models/{}/trees/latest/explain-file"
TEXT_FIELDS = ("token", "name", "algorithm", "max_leaves", "config")
SLOW = {"timeout": 120_000}


@pytest.fixture
def idle(lasting_deployment, once):
    """A server with no worker, whose jobs stay queued."""
    return once("no worker", lambda: lasting_deployment("no worker").host(workers=0, max_table_bytes=100_000))


def send(page):
    page.get_by_role("button", name="Upload and").press("Enter")


def check_page(page):
    check_layout(page)
    check_access(page, 390)


def jobs_of(server, name):
    return server.get("/v1/jobs", model=name)["items"]


def nightly_table():
    table = samples.loan_table(30, seed=4).astype({"income": object})
    table.loc[3, "income"] = "a lot"
    return table.assign(id=[f"<b>{row:05}" for row in range(30)], score=0.5)


def workbook(**sheets):
    with pd.ExcelWriter(content := io.BytesIO(), engine="openpyxl") as writer:
        for title, table in sheets.items():
            table.to_excel(writer, sheet_name=title, index=False)
    return content.getvalue()


def unnamed_model():
    """Its one input takes two columns, and it gives the first less the second."""
    weights = {"coefficients": [1.0, -1.0], "intercepts": [0.0]}
    node = helper.make_node("LinearRegressor", ["X"], ["y"], domain="ai.onnx.ml", **weights)
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, size])] for name, size in [("X", 2), ("y", 1)]
    ]
    graph, opsets = helper.make_graph([node], "unnamed", *ends), [helper.make_opsetid("ai.onnx.ml", 2)]
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 17), *opsets], ir_version=8
    ).SerializeToString()


@on_sqlite
def test_a_lost_reply_leads_to_the_one_job_and_cancelling_keeps_the_form(page, idle, name):
    def lose_the_reply(route):
        files = {"model": samples.loan_model(), "data": samples.loan_csv()}
        idle.http.post("/upload", data=fields, files=files).raise_for_status()
        route.abort()

    page.goto(f"{idle.url}/upload")
    fill_upload_form(page, name, samples.loan_csv())
    fields = {field: page.locator(f"[name={field}]").input_value() for field in TEXT_FIELDS}
    page.route("**/upload", lose_the_reply, times=1)
    page.route("**/sent-job?*", lambda route: route.abort())
    send(page)
    expect(page.get_by_role("alert")).to_contain_text("It is not known whether the upload arrived", **SLOW)
    check_page(page)
    send(page)
    page.wait_for_url("**/jobs/*")
    assert [job["status"] for job in jobs_of(idle, name)] == ["queued"]

    page.get_by_role("button", name="Cancel").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("No version was made", **SLOW)
    expect(page.get_by_role("alert")).to_be_focused()
    expect(page.get_by_label("Most leaves")).to_have_value("4")

    fields["token"] = page.locator("[name=token]").input_value()
    page.unroute("**/sent-job?*")
    page.route("**/upload", lose_the_reply, times=1)
    send(page)
    expect(page.get_by_role("progressbar", name="Waiting for a worker")).to_be_visible(**SLOW)
    assert [job["status"] for job in jobs_of(idle, name)] == ["queued", "cancelled"]


@on_sqlite
def test_an_oversized_file_is_not_sent_and_leaving_an_upload_asks_first(page, idle, name):
    held, asked = [], []
    page.goto(f"{idle.url}/upload")
    page.route("**/upload", lambda route: held.append(route))
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.dismiss()))
    fill_upload_form(page, name, b"1" * 100_001)
    send(page)
    expect(page.get_by_label("Reference table")).to_be_focused()
    expect(page.get_by_label("Reference table")).to_have_accessible_description(re.compile("past the limit of"))
    assert held == []

    choose(page, "Reference table", samples.loan_csv())
    send(page)
    page.get_by_role("link", name="Models").click(no_wait_after=True)
    page.get_by_role("button", name="Stop uploading").click()
    expect(page.get_by_role("alert")).to_contain_text("The upload was stopped", **SLOW)
    press(page, "link", "Jobs")
    assert (asked, jobs_of(idle, name)) == (["beforeunload"], [])


@on_sqlite
def test_the_lists_keep_current_and_lose_no_job(page, faults, idle, name):
    first, *later = [idle.submit(name).json()["id"] for _ in range(12)]
    for job_id in later:
        idle.post(f"/v1/jobs/{job_id}/cancel")
    page.goto(idle.url)
    expect(page.locator(f"#job-{first}")).to_contain_text("Queued")
    press(page, "link", "Jobs")
    page.get_by_label("Model").fill(name)
    press(page, "button", "Filter")
    expect(page.locator("tbody tr")).to_have_count(12)
    page.locator(f"#link-{first}").focus()
    idle.post(f"/v1/jobs/{first}/cancel")
    newest = idle.submit(name).json()["id"]
    expect(page.locator(f"#job-{first}")).to_contain_text("Cancelled", **SLOW)
    expect(page.locator(f"#job-{newest}")).to_contain_text("Queued", **SLOW)
    expect(page.locator(f"#link-{first}")).to_be_focused()
    check_page(page)

    page.goto(f"{idle.url}/jobs?model={name}&status=cancelled&limit=10")
    press(page, "link", "Older jobs")
    expect(page.locator("tbody tr")).to_have_count(2)
    assert faults == []


def test_hints_are_answered_by_clicking(page, faults, server, name):
    page.goto(f"{server.url}/upload")
    table = samples.loan_table(200)[["age", "income", "debt"]]
    fill_upload_form(page, name, workbook(May=table, June=table))
    choose(page, "Model file", unnamed_model())
    send(page)
    page.get_by_role("button", name="Read the sheet 'June'").click()
    page.get_by_role("combobox", name="1.").select_option("debt")
    page.get_by_role("combobox", name="2.").select_option("age")
    check_page(page)
    page.get_by_role("button", name="Use these columns").click()
    page.wait_for_url(f"**/models/{name}/trees/1")
    config = server.get(f"/v1/models/{name}/trees/1")["config"]
    assert (config["sheet"], config["inputs"], config["max_leaves"]) == ("June", {"X": ["debt", "age"]}, 4)
    assert faults == []


def test_a_file_is_explained_by_keyboard(page, faults, server, name):
    server.distil(name)
    page.goto(f"{server.url}/models/{name}")
    press(page, "link", "Explain a file")
    choose(page, re.compile("^File"), nightly_table().to_csv(index=False).encode())
    page.get_by_label("Id column").fill("id")
    page.get_by_label("Score column").fill("score")
    page.get_by_label("Reasons for").select_option("default")
    page.get_by_label("Calls for each row").fill("0")
    check_page(page)
    send(page)
    expect(page.get_by_role("link", name="Explain another file")).to_be_visible(**SLOW)
    for text in ("29 of 30 rows explained, 1 rejected.", "is not the model file's in 29 rows", "Row 5, id <b>00003"):
        expect(page.get_by_role("main")).to_contain_text(text)
    check_page(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Explanations as CSV", exact=True).press("Enter")
    assert list(pd.read_csv(download.value.path())["prediction_id"]) == list(nightly_table()["id"].drop(3))
    options = jobs_of(server, name)[0]["batch"]["options"]
    assert (options["reasons_for"], options["calls"]) == ("default", 0)
    assert faults == []


@on_both_databases
def test_a_batch_needs_no_script(server, shared_deployment, reader, name):
    def sent(content, **entries):
        return reader.post(EXPLAIN_FILE.format(name), data=entries, files={"data": ("night.xlsx", content)})

    def ended(response):
        server.get(f"/v1{response.url.path}", wait=200)
        return reader.get(response.url)

    server.distil(name, config=BARE)
    content = workbook(May=nightly_table(), June=nightly_table())
    assert "'only' cannot be 'nobody'" in words(sent(content, only="nobody"), 422)
    first = sent(content, id_column="id", token=name)
    assert sent(content, id_column="id", token=name).url == first.url
    assert "already been sent" in words(sent(content, token=name), 422)
    failed = ended(first)
    assert "No row was explained" in words(failed) and "{" not in words(failed)

    chosen = {"id_column": "id", "choice": values_of(failed, "choice")[1]}
    assert json.loads(chosen["choice"]) == {"sheet": "June"}
    assert 'value="June"' in reader.get(EXPLAIN_FILE.format(name), params=chosen).text
    done = ended(sent(content, sheet="June", only="default", calls="0"))
    assert "not 'default', 1 rejected." in words(done) and "incomplete" not in words(done)
    links = re.findall('href="(/v1/[^"]*)"', done.text)
    assert len(links) == 6 and all(reader.get(link).is_success for link in links)

    job_id = done.url.path.rpartition("/")[2]
    shared_deployment.query(f"UPDATE jobs SET status = 'cancelled', cancelled_by = 'ops' WHERE id = '{job_id}'")
    assert "The batch is incomplete The job was cancelled by ops" in words(reader.get(done.url))
    assert words(reader.get(done.url)).count("(incomplete)") == 6
    for path in (f"/jobs?model={name}&kind=batch&status=", f"/models/{name}"):
        assert re.search("Cancelled by ops .* Failed : The workbook has tables", words(reader.get(path)))
    assert reader.get("/sent-job", params={"token": "unsent"}).json() == {"id": None}


def test_a_key_cancels_only_its_own_batch_and_is_named_for_it(guarded, second_deployment, keys, name):
    owner, other = (keys.client(guarded, keys.create("read", "explain", name=key)) for key in (name, f"not-{name}"))
    with second_deployment.holding_models():
        sent = owner.post(EXPLAIN_FILE.format("open"), files={"data": samples.loan_csv(20)})
        path = f"/jobs/{sent.json()['id']}"
        assert ["Cancel " in words(client.get(path)) for client in (owner, other)] == [True, False]
        assert [client.post(f"{path}/cancel").status_code for client in (other, owner)] == [403, 303]
    assert f"Cancelled by {name} on" in words(other.get("/jobs", params={"kind": "batch"}))
