"""The pages without a script, and off their happy path."""

import html
import json
import re
from datetime import UTC, datetime

import httpx
import pytest

from tests.support import samples
from tests.support.marks import on_both_databases

EXPLAIN = "/models/loans/trees/1/explain"


@pytest.fixture
def reader(server):
    """A browser that runs no script."""
    options = {"headers": {"Accept": "text/html"}, "follow_redirects": True, "timeout": 300, "trust_env": False}
    with httpx.Client(base_url=server.url, **options) as client:
        yield client


def words(response, status=200):
    assert (response.status_code, response.headers["content-type"]) == (status, "text/html; charset=utf-8")
    policy = response.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


def fields(server, **changes):
    row, features = samples.ROW | changes, server.get("/v1/models/loans/trees/1")["tree"]["features"]
    values = (json.dumps(row["home"]) if feature["name"] == "home" else row[feature["name"]] for feature in features)
    return {f"feature-{index}": value for index, value in enumerate(values)}


@on_both_databases
def test_every_link_leads_somewhere(server, reader, name):
    server.distil(name, promote="production")
    (explanation,) = server.explain(name, [samples.ROW])
    assert "production" in words(reader.get(f"/models/{name}"))
    pages = [f"/models/{name}", f"/models/{name}/trees/production", f"/explanations/{explanation['id']}", "/docs"]
    pages += [f"/models/{name}/diff?before=1&after=1"]
    links = {link for page in pages for link in re.findall('(?:href|src)="([^"#]+)"', reader.get(page).text)}
    assert len(links) > 20
    assert [link for link in links if not link.startswith("/") or not reader.get(html.unescape(link)).is_success] == []


def test_uploading_needs_no_script(server, reader, name):
    def upload(table, **entries):
        entries = {"name": name, "config": json.dumps(samples.QUICK)} | entries
        return reader.post("/upload", data=entries, files={"model": samples.loan_model(), "data": table})

    def ending(response):
        server.get(f"/v1/jobs/{response.history[0].headers['location'].rpartition('/')[2]}", wait=200)
        return words(reader.get(response.url))

    assert "starts with a letter" in words(upload(samples.loan_csv(), name="9 lives"), 422)
    assert "'max_leaves' has one value" in words(upload(samples.loan_csv(), max_leaves="9"), 422)
    assert "'income'" in ending(upload(samples.loan_csv().replace(b"income", b"salary")))
    assert f"{name} Failed" in words(reader.get("/"))
    assert "Verdict" in ending(upload(samples.loan_csv()))
    assert "no new one was published" in ending(upload(samples.loan_csv()))
    assert "Failed" not in words(reader.get(f"/models/{name}"))


def test_a_bad_value_is_named_and_the_form_keeps_what_was_typed(server, reader, loans):
    response = reader.post(EXPLAIN, data=fields(server, age="forty", income="71.25") | {"prediction_id": "kept"})
    assert "Feature 'age': 'forty'" in words(response, 422)
    assert all(f'value="{typed}"' in response.text for typed in ("forty", "71.25", "kept"))
    assert "not valid JSON" in words(reader.post(EXPLAIN, data={"row": "{"}), 422)
    assert "at most 256" in words(reader.post(EXPLAIN, data=fields(server) | {"prediction_id": "x" * 257}), 422)


def test_missing_values_and_unseen_levels_are_warned_of(server, reader, loans):
    assert "'income' is missing" in words(reader.post(EXPLAIN, data=fields(server, income="")))
    pasted = reader.post(EXPLAIN, data=fields(server) | {"row": json.dumps(samples.ROW | {"home": "boat"})})
    assert "unseen level 'boat'" in words(pasted)
    assert "(unseen)" in words(reader.get(EXPLAIN, params={"from": pasted.url.path.rpartition("/")[2]}))


def test_a_page_says_when_the_black_box_is_outside_the_interval(server, reader, loans):
    assert "On this row it does not." in words(reader.post(EXPLAIN, data=fields(server, income="1e6")))


def test_a_page_never_claims_an_agreement_that_was_not_found(server, reader, name):
    server.distil(name, config={"algorithm": "cart", "max_leaves": 1, "stability_runs": 0})
    disputed = next(one for one in server.explain(name, samples.loan_rows(40)) if not one["agrees"])
    (unchecked,) = server.explain(name, [samples.ROW], black_box=False, production_scores=[0.5])
    for explanation, verdict in [(disputed, "✗ The tree disagrees"), (unchecked, "? The tree was not checked")]:
        text = words(reader.get(f"/explanations/{explanation['id']}"))
        assert verdict in text and "tree agrees" not in text


def test_a_retrospective_explanation_says_so(server, reader, name):
    server.distil(name, promote="live")
    (explanation,) = server.explain(name, [samples.ROW], "live", as_of=datetime.now(UTC).isoformat())
    assert "Retrospective It was made after the event, with the version that “live” pointed to on 20" in words(
        reader.get(f"/explanations/{explanation['id']}")
    )


@on_both_databases
def test_look_up_lists_several_matches_and_says_when_there_is_none(server, reader, loans, name):
    first, second = server.explain(loans, [samples.ROW] * 2, prediction_ids=[name] * 2)
    page = reader.get("/explanations", params={"prediction_id": name, "limit": 1})
    assert second["id"] in page.text and first["id"] not in page.text
    assert first["id"] in reader.get(html.unescape(re.search('href="([^"]+)" rel="next"', page.text)[1])).text
    assert reader.get("/explanations", params={"prediction_id": first["id"]}).url.path.endswith(first["id"])
    assert "No explanation has the id “<b>”" in words(reader.get("/explanations", params={"prediction_id": "<b>"}))


def test_an_explanation_outlives_its_version_but_not_its_erasure(server, reader, name):
    server.distil(name)
    (explanation,) = server.explain(name, [samples.ROW], prediction_ids=[name])
    assert "Verdict" in words(reader.get(f"/models/{name}/trees/1"))
    server.post(f"/v1/models/{name}/trees/1/withdraw", reason="wrong file")
    assert "wrong file" in words(reader.get(f"/models/{name}/trees/1"), 410)
    assert "Withdrawn" in words(reader.get(f"/models/{name}"))
    assert "Every version has been withdrawn" in words(reader.get("/"))
    assert explanation["reasons"][0] in words(reader.get(f"/explanations/{explanation['id']}"))

    server.post("/v1/erasures", prediction_id=name, reason="the customer asked")
    assert "the customer asked" in words(reader.get("/explanations", params={"prediction_id": name}), 410)
    assert "Erased" in words(reader.get("/explanations", params={"model": name}))


def test_errors_are_pages_for_people_and_documents_for_programs(reader):
    assert "There is no model 'nobody'" in words(reader.get("/models/nobody"), 404)
    for path in ("/nothing", "/static/nothing.css", "/static/..%2Flayout.py", "/jobs/nothing", "/explanations/nothing"):
        words(reader.get(path), 404)
    assert reader.get("/v1/models/nobody/trees").json()["code"] == "model_not_found"


def test_a_float32_table_prefills_the_form_with_short_numbers(server, reader, name):
    table = samples.loan_table().astype({"debt": "float32"})
    server.distil(name, samples.loan_model(), table.to_parquet())
    values = re.findall(r'<input[^>]* value="([\d.]+)"', reader.get(f"/models/{name}/trees/1/explain").text)
    assert len(values) == 3
    assert max(map(len, values)) <= len("0.123")
