"""The statement in a browser and on paper, for records of every format, and what a pack notes of each."""

import csv
import io
import json
import re
import zipfile
from unittest import mock

import pytest

from tests.app.make_release_databases import RELEASES, TEST_KEY
from tests.app.test_releases import host, opened
from tests.explain.test_released_formats import released_bundles
from tests.pages.configs import BARE
from treestill._evidence import HISTORY, verify_pack
from treestill._explain import ReasonTable
from treestill._render import statement_html
from treestill._tree import FrozenTree
from treestill_service._explanations.replaying import Bundler

RISKY = {"age": 25, "income": 60.0, "debt": 0.9, "home": "own"}
JARGON = re.compile(r"log-odds|logarithm|\bleaf\b|surrogate|\bgate\b|\bNone\b")


def text_of(html):
    return " ".join(re.sub("<[^>]*>", " ", html.partition("<body>")[2]).split())


def statement_of(bundle, hidden=(), **changes):
    table = ReasonTable.parse(bundle["reason_table"]) if "reason_table" in bundle else None
    version, history = (FrozenTree(bundle["tree"]), bundle["fidelity"]), {name: [] for name in HISTORY}
    stamps = {"id": "0" * 32, "prediction_id": None, "model": "m", "version": 1, "created_at": "2026-01-02T03:04:05Z"}
    return statement_html(stamps | bundle["explanation"] | changes, version, history, table, hidden, None)


def printed_pages(page, html):
    page.set_content(html)
    return {len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) for paper in ("A4", "Letter")}


def table_of(content):
    return [*csv.DictReader(io.StringIO(zipfile.ZipFile(io.BytesIO(content)).read("decisions.csv").decode()))]


def test_every_task_of_format_1_is_told_plainly_and_a_regressors_reasons_say_which_way():
    for bundle in released_bundles():
        stored, text = bundle["explanation"], text_of(statement_of(bundle))
        assert not JARGON.search(text), text
        assert ("No decision was recorded" in text) == (not stored["black_box"] and not stored["production"])
        for sentence in stored["reasons"][-1:] if stored["reason_features"] else ():
            assert sentence.partition(", which ")[0] in text.replace("&#39;", "'") and "simplified copy" in text
            if way := re.search(r"(.*), which (raises|lowers) the prediction", sentence):
                assert f"{way[1]}, which {way[2]} the result" in text.replace("&#39;", "'")


def test_a_hidden_group_is_withheld_from_a_record_that_knows_only_its_columns():
    bundle = next(one for one in released_bundles() if one["explanation"]["reason_features"][1:])
    name = bundle["explanation"]["reason_features"][0]
    text = text_of(statement_of(bundle, [name[:-1]]))
    assert f"{name} is" not in text and "may not be disclosed" in text and "A person should review" in text


@pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda path: path.name)
def test_a_releases_records_have_statements_and_a_pack_that_verifies(deployment, release, tmp_path):
    server = host(deployment, opened(deployment, release), workers=0)
    records = [json.loads(line) for line in server.http.get("/v1/explanations/export").text.splitlines()]
    misworded = 0
    for record in records:
        text = text_of(server.http.get(f"/v1/explanations/{record['id']}/statement.html").raise_for_status().text)
        assert not JARGON.search(text) and f"Version {record['version']} " in text
        if record.get("reason_codes_sha256") and record["model"] == "loans":
            worded = [code["text"] for code in record["reason_codes"] if code["code"] in ("D1", "I1")]
            # Format 2 gave the table's words to both classes. They argue for the rarer.
            assert all((words in text) == (record["reasons_for"] == "default") for words in worded), text
            misworded += bool(worded) and record["reasons_for"] == "repaid"
            assert "age is" not in text
    assert records and (misworded or release.name == "0.1.0")
    ids = [*{record["prediction_id"] for record in records if record["model"] == "loans"} - {None}]
    (tmp_path / "pack.zip").write_bytes(
        server.http.post("/v1/models/loans/audit-pack", json={"prediction_ids": ids}).content
    )
    checked = verify_pack(tmp_path / "pack.zip", [TEST_KEY.public])
    assert checked["faults"] == [] and {row["prediction_id"] for row in checked["decisions"]} == {*ids}


@pytest.mark.parametrize("letters", [40, 200, 400, 1000])
def test_it_keeps_to_one_page_however_long_its_words(server, client, loans, page, letters):
    wish = {"target": "repaid", "mutable": {"debt": {}}}
    bundle = client.bundle(client.explain(loans, [RISKY], counterfactuals=wish, prediction_ids=["W" * 256])[0]["id"])
    stored, words = bundle["explanation"], ("Many recent inquiries " * 50)[:letters]
    bundle["reason_table"] = {"codes": [{"code": "D", "columns": ["debt"], "text": words}]}
    codes = [stored["reason_codes"][0] | {"text": words}] * 4
    offers = [offer | {"changes": offer["changes"] * 8} for offer in stored["counterfactuals"]] * 10
    html = statement_of(bundle, reason_codes=codes, counterfactuals=offers)
    assert text_of(html).count(words.strip()) == 4 and printed_pages(page, html) == {1}
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_it_says_what_was_not_decided_found_or_reproduced(server, client, loans):
    def told(model=loans, row=RISKY, **options):
        (made,) = server.explain(model, [row], **options)
        return text_of(server.http.get(f"/v1/explanations/{made['id']}/statement.html").text)

    assert "No decision was recorded" in told(black_box=False)
    assert "reported “repaid”" in told(production_scores=[0.01])
    assert "No change was found" in told(counterfactuals={"target": "repaid", "mutable": {"income": {"max": 61}}})
    assert "What would change it" not in told(counterfactuals={"target": "default", "mutable": {"debt": {}}})


def test_a_pack_notes_what_casts_doubt_and_leaves_out_what_is_erased_meanwhile(server, client, name, tmp_path):
    server.distil(name, config=BARE)
    ids = ["=1+1", "differs", "late"]
    client.explain(name, [RISKY] * 3, prediction_ids=ids, production_scores=[None, 0.01, None])
    bundle = Bundler.bundle

    def erase_first(self, explanation_id, explanation, table):
        if explanation["prediction_id"] == "late":
            server.post("/v1/erasures", model=name, prediction_id="late", reason="Asked")
        return bundle(self, explanation_id, explanation, table)

    with mock.patch.object(Bundler, "bundle", erase_first):
        client.save_pack(name, ids, path := tmp_path / "pack.zip")
    rows = table_of(path.read_bytes())
    assert [(row["prediction_id"], row["status"]) for row in rows] == [
        ("'=1+1", "stored"),
        ("differs", "stored"),
        ("late", "erased"),
    ]
    assert "production differs: it gave repaid" in rows[1]["notes"] and "production" not in rows[0]["notes"]
    assert verify_pack(path)["match"]

    server.post(f"/v1/models/{name}/trees/1/withdraw", reason="Asked")
    client.save_pack(name, ids, path)
    row = table_of(path.read_bytes())[0]
    assert "version withdrawn" in row["notes"] and row["statement"] and not row["bundle"] and verify_pack(path)["match"]


def test_the_command_counts_the_ids_before_it_asks(treestill, tmp_path):
    (tmp_path / "ids").write_text("\n".join(map(str, range(1001))))
    refused = treestill("pack", "any", "--ids", tmp_path / "ids", "--output", tmp_path / "pack.zip")
    assert refused.returncode == 2 and "1,001 ids" in refused.stderr and not (tmp_path / "pack.zip").exists()
