"""The bundles and signed exports that a release made keep verifying offline, with its key and without."""

import copy
import json
import lzma

import pytest

from tests.app.make_release_databases import FORMATS, TEST_KEY
from tests.evidence.forging import with_parts
from treestill._evidence.bundle import verify_bundle
from treestill._evidence.signed_export import verify_export

with_and_without_the_key = pytest.mark.parametrize("keys", [[TEST_KEY.public], []], ids=["key", "no key"])


def released(pattern):
    return [lzma.decompress(path.read_bytes()) for path in sorted(FORMATS.glob(pattern))]


@with_and_without_the_key
def test_bundles(keys):
    bundles = [bundle for content in released("signed-*.bundles.json.xz") for bundle in json.loads(content)]
    assert {bundle["tree"]["task"] for bundle in bundles} == {"binary", "multiclass", "regression"}
    assert [mismatch for bundle in bundles for mismatch in verify_bundle(bundle, keys)["mismatches"]] == []


@with_and_without_the_key
def test_exports(keys):
    checks = [verify_export(text.splitlines(keepends=True), keys) for text in released("signed-*.export.jsonl.xz")]
    assert {(check["match"], check["manifest"]["erased"]) for check in checks} == {(True, 1)}


def objects_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from objects_in(member)


@with_and_without_the_key
def test_nothing_in_a_bundle_can_be_renamed_or_added_to_its_proof(keys):
    bundle = json.loads(released("signed-0.2.0.bundles.json.xz")[0])[0]
    for change in ({"prediction_id": "someone-else"}, {"created_at": "2020-01-01T00:00:00.000000Z"}):
        assert not verify_bundle(with_parts(bundle, explanation=bundle["explanation"] | change), keys)["match"]
    for part in list(objects_in(bundle["proof"])):
        part["reviewed_by"] = "The board"
        assert not verify_bundle(bundle, keys)["match"], part
        del part["reviewed_by"]
    for alter in (
        lambda proof: proof["history"][0].update(body_salt="Read by the board"),
        lambda proof: proof["first_signed"]["checkpoint"].update(key_id="Read by the board"),
        lambda proof: proof["explanation"].update(salt=" " + proof["explanation"]["salt"]),
        lambda proof: proof.update(public_key=TEST_KEY.public.pem),
    ):
        alter((forged := copy.deepcopy(bundle))["proof"])
        assert not verify_bundle(forged, keys)["match"]


@with_and_without_the_key
@pytest.mark.parametrize(
    ("opening", "added"),
    [
        (b"{", b'"explanation":{"id":"made-up"},'),
        (b"{", b'"manifest":{"id":"made-up"},'),
        (b'{"manifest":{', b'"explanation":{"id":"made-up"},'),
        (b'{"manifest":{', b'"stored":0,'),
        (b'"checkpoint":{', b'"note":"made-up",'),
        (b"{", b" "),
    ],
)
def test_nothing_can_be_added_to_an_exports_last_line(keys, opening, added):
    *lines, last = released("signed-0.2.0.export.jsonl.xz")[0].splitlines(keepends=True)
    assert not verify_export([*lines, last.replace(opening, opening + added, 1)], keys)["match"]
