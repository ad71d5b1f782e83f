"""What a release wrote keeps opening and replaying. The files in `data/formats` were made by it, and never change."""

import json
import lzma
from pathlib import Path

import pytest

from treestill import DataError
from treestill._evidence.bundle import verify_bundle
from treestill._explain import KEY_BYTES, Recorder
from treestill_service._platform.database.bodies import unpacked_facts

FORMATS = Path(__file__).parents[1] / "data" / "formats"


def released_bundles(name="explanation-1"):
    return json.loads(lzma.decompress((FORMATS / f"{name}.bundles.json.xz").read_bytes()))


def test_every_task_algorithm_and_warning_of_format_1_replays_word_for_word():
    bundles = released_bundles()
    assert {bundle["tree"]["link"] for bundle in bundles} == {"identity", "logistic", "softmax", "probability"}
    assert [mismatch for bundle in bundles for mismatch in verify_bundle(bundle)["mismatches"]] == []


def test_format_2_replays_with_two_warnings_of_an_unseen_level():
    bundles = released_bundles("explanation-2-unseen-level")
    assert [sum("boat" in text for text in bundle["explanation"]["warnings"]) for bundle in bundles] == [2, 2]
    assert [mismatch for bundle in bundles for mismatch in verify_bundle(bundle)["mismatches"]] == []


@pytest.mark.parametrize("number", [99, 0, "1", True, None, [1]])
def test_a_format_that_this_release_does_not_know_is_refused_and_not_called_a_mismatch(number):
    bundle = released_bundles()[0]
    bundle["explanation"]["format"] = number
    with pytest.raises(DataError, match="Upgrade Treestill") as refusal:
        verify_bundle(bundle)
    assert refusal.value.code == "unknown_format"


def test_facts_that_were_stored_in_format_3_are_worded_byte_for_byte_as_they_were_sent():
    kept = json.loads(lzma.decompress((FORMATS / "records-3.json.xz").read_bytes()))
    recorders = {one.key: one for one in (Recorder(context.encode()) for context in kept["contexts"])}
    assert len(kept["records"]) > 100
    for record in kept["records"]:
        stored = bytes.fromhex(record["stored"])
        recorder = recorders[stored[1 : 1 + KEY_BYTES]]
        assert recorder.texts(*recorder.unpack([record["id"]], [unpacked_facts(stored)])) == [record["text"].encode()]
