"""The pages without a script, and off their happy path."""

import html
import json
import re
from datetime import UTC, datetime

from tests.pages.configs import BARE, crude
from tests.pages.reading import EXPLAIN, fields, words
from tests.support import samples
from tests.support.marks import on_both_databases


@on_both_databases
def test_every_link_leads_somewhere(server, reader, name):
    server.distil(name, config=crude(2) | {"proxy_rows": 1000}, promote="production")
    (explanation,) = server.explain(name, [samples.ROW])
    assert "production" in words(reader.get(f"/models/{name}"))
    pages = [f"/models/{name}", f"/models/{name}/trees/production", f"/explanations/{explanation['id']}", "/docs"]
    pages += [f"/models/{name}/diff?before=1&after=1"]
    links = {link for page in pages for link in re.findall('(?:href|src)="([^"#]+)"', reader.get(page).text)}
    assert len(links) > 20
    assert [link for link in links if not link.startswith("/") or not reader.get(html.unescape(link)).is_success] == []


def test_uploading_needs_no_script(server, reader, name):
    def upload(table, **entries):
        entries = {"name": name, "config": json.dumps(BARE)} | entries
        return reader.post("/upload", data=entries, files={"model": samples.loan_model(), "data": table})

    def ending(response):
        server.get(f"/v1/jobs/{response.history[0].headers['location'].rpartition('/')[2]}", wait=200)
        return words(reader.get(response.url))

    assert "starts with a letter" in words(upload(samples.loan_csv(), name="9 lives"), 422)
    assert "'max_leaves' has one value" in words(upload(samples.loan_csv(), max_leaves="9"), 422)
    assert "'income'" in ending(upload(samples.loan_csv().replace(b"income", b"salary")))
    assert f"Distil {name} ✗ Failed" in words(reader.get("/"))
    assert "Verdict" in ending(upload(samples.loan_csv()))
    assert "no new one was published" in ending(upload(samples.loan_csv()))
    assert "✗ Failed" in words(reader.get(f"/models/{name}"))


def test_a_page_says_when_the_black_box_is_outside_the_interval(server, reader, loans):
    confirmed = fields(income="1e6") | {"sure-feature-1": '"1e6"'}
    assert "On this row it does not." in words(reader.post(EXPLAIN, data=confirmed))


def test_a_page_never_claims_an_agreement_that_was_not_found(server, reader, name):
    server.distil(name, config=crude(1) | {"proxy_rows": 1000})
    disputed = next(one for one in server.explain(name, samples.loan_rows(40)) if not one["agrees"])
    (unchecked,) = server.explain(name, [samples.ROW], black_box=False, production_scores=[0.5])
    for explanation, verdict in [(disputed, "✗ The tree disagrees"), (unchecked, "? The tree was not checked")]:
        text = words(reader.get(f"/explanations/{explanation['id']}"))
        assert verdict in text and "tree agrees" not in text


def test_a_retrospective_explanation_says_so(server, reader, name):
    server.distil(name, config=BARE, promote="live")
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


@on_both_databases
def test_look_up_leads_with_the_black_box_and_marks_what_is_not_the_decision_of_record(server, reader, name):
    server.distil(name, config=crude(1), promote="live")
    disputed = next(one for one in server.explain(name, samples.loan_rows(40)) if not one["agrees"])
    decided, imitated = disputed["black_box"]["label"], disputed["surrogate"]["label"]
    row, ids = [disputed["instance"]], {"prediction_ids": ["kim"]}
    (first,) = server.explain(name, row, production_scores=[float(imitated == "default")], **ids)
    (second,) = server.explain(name, row, "live", as_of=datetime.now(UTC).isoformat(), supersedes=[first["id"]], **ids)
    server.explain(name, row, black_box=False, **ids)

    listed = words(reader.get("/explanations", params={"model": name, "prediction_id": "kim"}))
    assert "kim No answer Needs review Tree not checked" in listed
    assert f"kim {decided} Retrospective Needs review Replaces an earlier one" in listed
    assert f"an earlier one ✗ Tree disagrees It says {imitated}" in listed
    assert f"kim {decided} Superseded by a later one ✗ Mismatch Production gave {imitated}" in listed
    assert "✓" not in listed
    page = reader.get(f"/explanations/{first['id']}")
    assert f'href="/explanations/{second["id"]}">A later explanation' in page.text
    assert "✗ Production’s score does not match" in words(page) and "treestill verify bundle-" in words(page)
    assert "Superseded" not in words(reader.get(f"/explanations/{second['id']}"))


def test_a_search_within_one_model_says_that_another_has_the_id(server, reader, loans, retrained, name):
    (stored,) = server.explain(loans, [samples.ROW], prediction_ids=[name])
    page = reader.get("/explanations", params={"model": retrained, "prediction_id": name})
    assert "but another model has" in words(page) and stored["id"] in page.text


def test_the_banner_and_the_reasons_agree_on_whose_they_are(server, reader, name):
    server.distil(name, config=crude(2))
    disputed = next(one for one in server.explain(name, samples.loan_rows(40)) if not one["agrees"])
    decided, imitated = disputed["black_box"]["label"], disputed["surrogate"]["label"]
    text = words(reader.get(f"/explanations/{disputed['id']}"))
    assert f"explain only the tree’s answer, {imitated}" in text
    assert f"what in the tree speaks for “{decided}”" in text and f"The tree’s reasons for “{decided}”" in text
    assert "cannot look for changes" in words(reader.get(f"/explanations/{disputed['id']}/what-if"))


def test_an_explanation_outlives_its_version_but_not_its_erasure(server, reader, name):
    server.distil(name, config=BARE)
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
    server.distil(name, samples.loan_model(), table.to_parquet(), config=BARE)
    values = re.findall(r'<input[^>]* value="([\d.]+)"', reader.get(f"/models/{name}/trees/1/explain").text)
    assert len(values) == 3
    assert max(map(len, values)) <= len("0.123")
