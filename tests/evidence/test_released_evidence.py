"""The bundles and signed exports that a release made keep verifying offline, with its key and without."""

import json
import lzma

import pytest

from tests.service.make_release_databases import FORMATS, TEST_KEY
from treestill._assess import verify_bundle
from treestill._evidence import verify_export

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
