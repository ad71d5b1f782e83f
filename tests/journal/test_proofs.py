"""A bundle proves its origin, and an export its completeness, with no server."""

import base64
import copy
import json
from types import SimpleNamespace

import pytest
import rfc8785
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from tests.evidence import rfc9162
from tests.evidence.forging import with_parts
from tests.support import samples
from tests.support.api import problem
from tests.support.marks import on_both_databases
from treestill._evidence.bundle import verify_bundle
from treestill._evidence.proofs import whole_sha256
from treestill._evidence.signatures import SigningKey
from treestill._evidence.signed_export import verify_export
from treestill_service._explanations.exporting import signed_export
from treestill_service._explanations.queries.lookup import Search
from treestill_service._explanations.replaying import Bundler
from treestill_service._journal.notary import Notary
from treestill_service._journal.queries.tree import JournalDamaged
from treestill_service._platform.access.principals import Grant, Principal
from treestill_service._versions.queries.versions import find_version

pytestmark = on_both_databases


class Signing(dict):
    """A service on a tampered database, with the true key."""

    def __init__(self, books, database):
        self.database = database
        self[Notary] = SimpleNamespace(signing_key=lambda: books.key, seal=lambda: None)


def test_the_journal_can_be_checked_as_the_docs_say_with_none_of_our_code(books):
    checkpoint = books.server.get("/v1/journal/checkpoint")
    leaves = list(map(rfc8785.dumps, books.server.get("/v1/journal", limit=1000)["items"]))
    assert (len(leaves), rfc9162.tree_hash(leaves).hex()) == (checkpoint["size"], checkpoint["root"])
    message = b"treestill checkpoint 1\n" + rfc8785.dumps(
        {key: checkpoint[key] for key in ("size", "root", "created_at")}
    )
    load_pem_public_key(books.public_key.read_bytes()).verify(base64.b64decode(checkpoint["signature"]), message)
    problem(books.server.http.get("/v1/journal/consistency?first=2&second=1"), 422, "invalid_request")
    for first in (1, 16, 37, len(leaves)):
        proof = books.server.get("/v1/journal/consistency", first=first, second=len(leaves))["path"]
        assert proof == [node.hex() for node in rfc9162.subproof(first, leaves)]


def test_a_bundle_asked_for_at_once_proves_its_origin(books):
    (made,) = books.server.explain("m", [samples.ROW], "live", calls=0)
    bundle = books.server.get(f"/v1/explanations/{made['id']}/bundle")
    history = bundle["alias_history"][0]["alias"], bundle["gate_runs"][0]["passed"], bundle["approvals"][0]["comment"]
    assert history == ("live", True, "Looks right")
    assert "loan-39" not in json.dumps(bundle)

    verified = books.deployment.run("verify", books.saved(bundle), "--public-key", books.public_key)
    assert (verified.returncode, "origin is proved" in verified.stdout) == (0, True), verified.stdout + verified.stderr
    assert not verify_bundle(bundle, [SigningKey().public])["match"]
    assert verify_bundle(bundle)["match"]


def test_a_forgery_that_is_consistent_is_refused(books):
    bundle, other = (books.server.get(f"/v1/explanations/{made['id']}/bundle") for made in books.made[:2])
    renamed = bundle["explanation"] | {"prediction_id": "someone-else"}
    retold, shortened = copy.deepcopy(bundle["proof"]), copy.deepcopy(bundle["proof"])
    retold["explanation"]["body"] = json.dumps(renamed)
    shortened["history"].pop()
    backdated = copy.deepcopy(bundle["proof"])
    backdated["first_signed"]["checkpoint"]["created_at"] = "2020-01-01T00:00:00.000000Z"
    for parts in (
        {"explanation": renamed},
        {"explanation": renamed, "proof": retold},
        {"proof": other["proof"]},
        {"proof": None},
        {"proof": {"checkpoint": 1}},
        {"proof": backdated},
        {"fidelity": bundle["fidelity"] | {"flattering": True}},
        {"approvals": [bundle["approvals"][0] | {"created_by": "the board"}]},
        {"approvals": [], "proof": shortened},
        {"gate_runs": []},
    ):
        forged = with_parts(bundle, **parts)
        assert not verify_bundle(forged, [books.key.public])["match"]
        assert not verify_bundle(forged)["match"]
    for gone in ({"proof"}, {"proof", "alias_history", "gate_runs", "approvals"}):
        assert not verify_bundle({name: part for name, part in bundle.items() if name not in gone})["match"]


def test_without_the_key_a_bundle_is_checked_with_its_own(books):
    bundle = books.server.get(f"/v1/explanations/{books.made[0]['id']}/bundle")
    verified = books.deployment.run("verify", books.saved(bundle))
    assert (verified.returncode, "origin is unchecked" in verified.stdout) == (0, True)
    assert books.key.public.id in verified.stdout

    backdated = copy.deepcopy(bundle)
    backdated["proof"]["checkpoint"]["created_at"] = "2020-01-01T00:00:00.000000Z"
    backdated["proof"]["contents"]["sha256"] = whole_sha256(backdated)
    assert [fault["field"] for fault in verify_bundle(backdated)["mismatches"]] == [
        "proof.checkpoint",
        "proof.contents",
    ]
    for proof in ({"first_signed": None}, {"public_key": "Read by the board\n" + books.key.public.pem}):
        assert not verify_bundle(bundle | {"proof": bundle["proof"] | proof}, [books.key.public])["match"]


@pytest.mark.parametrize(
    "changes",
    [
        ["DELETE FROM approvals"],
        ["UPDATE approvals SET decision = 'rejected'"],
        ["UPDATE gate_runs SET version_id = version_id + 1"],
        ["UPDATE alias_moves SET version = 2"],
        ["DELETE FROM approvals", "DELETE FROM journal WHERE kind = 'approval'"],
    ],
)
def test_no_bundle_is_signed_over_a_history_that_was_changed(books, changes):
    with books.tampered(*changes) as database, database.read() as connection, pytest.raises(JournalDamaged):
        Bundler(Signing(books, database), SimpleNamespace(stored=find_version(connection, "m", "1")))


def test_an_erased_bodys_hash_has_lost_its_salt_and_no_entry_quotes_a_person(books):
    for subject in (books.made[-1]["id"], "m/2"):
        assert books.deployment.query(f"SELECT body_salt FROM journal WHERE subject = '{subject}'") == [(None,)]
    feed = books.server.http.get("/v1/journal?limit=1000").text
    assert [text for text in ("loan-", "Request 2291", "Looks right") if text in feed] == []


def test_a_signed_export_accounts_for_every_record(books):
    path, until = "/v1/models/m/explanations/export", books.server.get("/v1/tombstones")["items"][0]["created_at"]
    lines = books.server.http.get(path, params={"format": "signed", "until": until}).content.splitlines(keepends=True)
    *stored, erased = map(json.loads, lines[1:-1])
    assert [line["explanation"] for line in stored] == books.made[:-1]
    assert (erased["id"], erased["status"]) == (books.made[-1]["id"], "erased")

    verified = books.deployment.run("verify", books.saved(b"".join(lines)), "--public-key", books.public_key)
    assert (verified.returncode, "39 stored and 1 erased" in verified.stdout) == (0, True)
    recounted = [*lines[:-1], lines[-1].replace(b'"erased":1', b'"erased":0')]
    for altered in (lines[:-1], lines[:3] + lines[4:], recounted):
        assert verify_export(altered, [books.key.public])["match"] is verify_export(altered, [])["match"] is False
    assert not verify_export(lines, [SigningKey().public])["match"]
    assert b'"erased":1' in books.server.http.get(f"{path}?format=signed&prediction_id=loan-39").content
    problem(books.server.http.get(f"{path}?format=signed&label=repaid"), 422, "invalid_request")


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM explanation_bodies WHERE id = '{}'",
        "UPDATE explanations SET prediction_id = 'x' WHERE id = '{}'",
        "UPDATE journal SET model = 'x' WHERE subject = '{}'",
        "DELETE FROM journal WHERE subject = '{}'",
    ],
)
def test_a_record_that_was_hidden_in_the_database_spoils_the_export(books, change):
    search = Search(
        principal=Principal(name="reader", grants=(Grant(frozenset(["read"]), frozenset("m")),)), prediction_id="loan-0"
    )
    with books.tampered(change.format(books.made[0]["id"])) as database:
        service = Signing(books, database)
        lines = b"".join(signed_export(service, search)).splitlines(keepends=True)
    assert "at odds with the journal" in verify_export(lines, [books.key.public])["faults"][0]


def test_nothing_can_be_added_to_a_bundle_and_no_digit_changed(books):
    (made,) = books.server.explain("m", [samples.ROW], black_box=False, metadata=[{"account": 2**62}])
    bundle = books.server.get(f"/v1/explanations/{made['id']}/bundle")

    def faults(**members):
        return [fault["field"] for fault in verify_bundle(bundle | members, [books.key.public])["mismatches"]]

    assert faults() == []
    assert faults(explanation=made | {"metadata": {"account": 2**62 + 1}}) == ["explanation"]
    assert faults(reviewed_by="The board") == ["reviewed_by"]
    assert "reason_table" in faults(reason_table={"codes": [{"code": "B", "columns": ["age"], "text": "Age"}]})

    doubled = books.saved(b'{"approvals": ["made up"], ' + json.dumps(bundle).encode()[1:])
    assert "two members" in books.deployment.run("verify", doubled, "--public-key", books.public_key).stderr
