"""A decision's standing, its statement, and the pack that an auditor checks offline."""

import csv
import io
import json
import zipfile
from datetime import UTC, datetime, timedelta
from unittest import mock

import pandas as pd
import pytest

from tests.app.make_release_databases import RELEASES, TEST_KEY
from tests.app.test_releases import FIRST, host, opened
from tests.support import samples
from tests.support.marks import on_both_databases
from treestill._evidence import SigningKey, standing_when_stored, standing_words, verify_export

ROWS = samples.loan_rows(3)
RISKY = {"age": 25, "income": 60.0, "debt": 0.9, "home": "own"}
CODES = [
    {"code": "D", "columns": ["debt"], "text": "Debt is <too> high"},
    {"code": "A", "columns": ["age"], "text": "Too young", "disclose": False},
]


def test_each_record_keeps_the_standing_that_its_version_had(server, client, name, treestill, tmp_path):
    server.distil(name)
    version, made = f"/v1/models/{name}/trees/1", []

    def standing(ref="1"):
        made.extend(server.explain(name, ROWS[:1], ref))
        return tuple(made[-1]["version_standing"].values())

    assert standing() == (None, None, False)
    server.post(f"{version}/gates", checks=[{"metric": "holdout.n", "max": 0}])
    assert standing() == (None, "failed", False)
    server.http.put(f"/v1/models/{name}/aliases/live/policy", json={"require_gate": True}).raise_for_status()
    client.set_alias(name, "live", 1, waiver="Urgent")
    client.set_alias(name, "open", 1)
    assert [standing(ref)[2] for ref in ("live", "1", "open")] == [True, True, False]
    until = datetime.now(UTC) + timedelta(days=1)
    server.post(f"{version}/approvals", decision="approved", expires_at=until.isoformat())
    assert standing() == ("approved", "failed", True)
    with mock.patch("treestill_service._versions.catalogue.now", return_value=until):
        assert server.explain(name, ROWS[:1], "1")[0]["version_standing"]["approval"] == "expired"
    server.post(f"{version}/approvals", decision="rejected")
    assert standing() == ("rejected", "failed", True)

    bundle = client.bundle(made[-1]["id"])
    for one in made:  # An earlier release's record has none, and gets the same from the history.
        older = {key: value for key, value in one.items() if key != "version_standing"}
        assert standing_when_stored(older, bundle) == one["version_standing"]
    (tmp_path / "bundle.json").write_text(json.dumps(bundle))
    verified = json.loads(treestill("verify", tmp_path / "bundle.json", "--json").stdout)
    assert verified["version_standing"] == made[-1]["version_standing"]
    export = server.http.get(f"/v1/models/{name}/explanations/export?format=csv").text
    assert [*csv.DictReader(io.StringIO(export))][-1]["version_standing_approval"] == "rejected"
    assert "not in good standing" in server.http.get(f"/explanations/{made[-1]['id']}").text

    job = client.wait(client.submit_batch(name, samples.loan_csv(20), "live"))
    client.save_batch(job, tmp_path / "batch.jsonl")
    first = json.loads((tmp_path / "batch.jsonl").read_text().splitlines()[0])
    assert first["version_standing"] == made[-1]["version_standing"]
    for form, read in {"csv": pd.read_csv, "parquet": pd.read_parquet}.items():
        client.save_batch(job, tmp_path / f"batch.{form}")
        flat = read(tmp_path / f"batch.{form}").filter(like="version_standing_")
        assert flat.to_numpy().tolist() == [["rejected", "failed", True]] * 20


@on_both_databases
def test_a_rejection_on_one_server_is_known_at_once_on_another(deployment):
    one, other = deployment.host(), deployment.host(workers=0)
    one.distil("loans")
    for decision in ("approved", "rejected"):
        one.post("/v1/models/loans/trees/1/approvals", decision=decision)
        assert other.explain("loans", ROWS[:1], "1")[0]["version_standing"]["approval"] == decision


@on_both_databases
@pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda path: path.name)
def test_an_earlier_releases_records_get_their_standing_from_the_journal(deployment, release):
    expected = opened(deployment, release)
    server, path = host(deployment, expected, workers=0), "/v1/explanations/export?format="
    lines, signed = (server.http.get(path + form).content.splitlines(keepends=True) for form in ("jsonl", "signed"))
    checked = verify_export(signed, [TEST_KEY.public])
    assert (checked["faults"], sum(checked["version_standing"].values())) == ([], len(lines))
    stored = {line["id"]: line for line in map(json.loads, signed[1:-1]) if line["status"] == "stored"}
    standings = {one["id"]: one["version_standing"] for one in map(json.loads, lines)}
    assert standings == {own: line["version_standing"] for own, line in stored.items()}
    for own, line in zip(standings, lines, strict=True):
        text = server.http.get(f"/v1/explanations/{own}").content
        assert line.startswith(text[:-1] + b',"version_standing":{') and stored[own]["explanation"] == json.loads(text)
        assert server.get(f"/v1/explanations/{own}/standing") == standings[own]

    kept = expected["kept"]["path"]
    bundle = deployment.directory / "bundle.json"
    bundle.write_bytes(server.http.get(f"{kept}/bundle").content)
    verified = json.loads(deployment.run("verify", bundle, "--json").stdout)
    assert verified["version_standing"] == standings[kept.rpartition("/")[2]]
    approval = None if release == FIRST else "approved"  # The first release had no approvals.
    assert verified["version_standing"] == {"approval": approval, "gate": "passed", "waived": False}
    named = next(one for one in map(json.loads, lines) if one["prediction_id"])
    access = "--url", server.url, "--api-key", expected["key"]
    shown = deployment.run("explain", named["model"], "--prediction-id", named["prediction_id"], *access)
    (export := deployment.directory / "export.jsonl").write_bytes(b"".join(signed))
    for text in (shown.stdout, deployment.run("verify", export).stdout):
        assert standing_words(named["version_standing"]) in " ".join(text.split())
    for download in (one for one in expected.get("downloads", ()) if "/explanations" in one):
        flat = pd.read_csv(io.BytesIO(server.http.get(download.replace("jsonl", "csv")).content))
        assert flat.filter(like="version_standing_").to_numpy().tolist() == [["approved", "passed", False]] * 3


def test_a_statement_has_the_tables_words_and_nothing_that_it_withholds(server, client, name, tmp_path):
    server.distil(name)
    server.post(f"/v1/models/{name}/trees/1/approvals", decision="approved")
    (before,) = client.explain(name, [RISKY], counterfactuals={"target": "repaid", "mutable": {"age": {}, "debt": {}}})
    client.set_reason_codes(name, CODES, worded_for=before["black_box"]["label"])
    (after,) = client.explain(name, [RISKY])
    assert "age" in before["reason_features"] and before["counterfactuals"]
    texts = []
    for made in (before, after):
        client.save_statement(made["id"], tmp_path / "statement.html")
        texts.append(text := (tmp_path / "statement.html").read_text().partition("<body>")[2])
        assert "approved by" in text and "may not be disclosed" in text and made["black_box"]["label"] in text
        assert not [word for word in ("log-odds", "leaf", "age is", "age from", "Too young") if word in text]
    assert "debt is 0.9" in texts[0] and "Debt is &lt;too&gt; high" in texts[1]


def test_a_pack_accounts_for_every_id_and_shows_any_change(server, client, name, treestill, tmp_path):
    server.distil(name)
    made = client.explain(name, ROWS, prediction_ids=["../kept", "corrected", "erased"])
    client.explain(name, [RISKY], prediction_ids=["corrected"], supersedes=[made[1]["id"]])
    server.post("/v1/erasures", model=name, prediction_id="erased", reason="Asked")
    (tmp_path / "ids").write_text("none\r\nerased\ncorrected\n../kept\n\nnone\n")
    path = tmp_path / "pack.zip"
    assert treestill("pack", name, "--ids", tmp_path / "ids", "--output", path).returncode == 0
    with zipfile.ZipFile(path) as pack:
        files = {member: pack.read(member) for member in pack.namelist()}
    rows = [*csv.DictReader(io.StringIO(files["decisions.csv"].decode()))]
    assert [row["status"] for row in rows] == ["unknown", "erased", "superseded", "stored", "stored"]
    assert (rows[4]["prediction_id"], rows[4]["decision"]) == ("../kept", made[0]["black_box"]["label"])
    verified = treestill("verify", path)
    assert verified.returncode == 0 and "superseded" in verified.stdout
    (tmp_path / "other.pem").write_text(SigningKey().public.pem)
    assert treestill("verify", path, "--public-key", tmp_path / "other.pem").returncode == 1

    edits = [{member: files[member] + b" "} for member in ("decisions.csv", rows[4]["statement"], rows[4]["bundle"])]
    edits += [{rows[2]["statement"]: None}, {"note.txt": b"Trust me"}]
    edits += [{"manifest.json": files["manifest.json"].replace(b"superseded", b"stored")}]
    for edit in edits:
        with zipfile.ZipFile(path, "w") as pack:
            for member, content in (files | edit).items():
                if content is not None:
                    pack.writestr(member, content)
        verified = treestill("verify", path)
        assert verified.returncode == 1 and next(iter(edit)) in verified.stdout
    path.write_bytes(path.read_bytes()[:100])
    assert treestill("verify", path).returncode == 2
    too_many = {"prediction_ids": [*map(str, range(1001))]}
    assert server.http.post(f"/v1/models/{name}/audit-pack", json=too_many).status_code == 422
