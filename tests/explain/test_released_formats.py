"""What a release wrote keeps opening and replaying. The files in `data/formats` were made by it, and never change."""

import json
import lzma
import pickle
from pathlib import Path

import pytest

from tests.support.versions import table
from treestill import DataError, Distillation, Limits
from treestill._evidence.bundle import verify_bundle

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


def test_the_first_releases_pickles_open():
    kept = pickle.loads(lzma.decompress((FORMATS / "objects-0.1.0.pickle.xz").read_bytes()))
    assert isinstance(kept["distillation"], Distillation)
    assert kept["distillation"].tree.sha256 == kept["sha256"]
    assert kept["distillation"].signature.columns[0].name == "age"
    assert kept["distillation"].explain([[None] * len(kept["distillation"].signature.columns)])[0]["reasons"]
    assert (kept["limits"], type(kept["error"])) == (Limits(table_rows=5), DataError)
    for estimator, predicted in kept["estimators"]:
        assert estimator.predict(table(300).head(5)).tolist() == pytest.approx(predicted)
