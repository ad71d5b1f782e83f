import copy
import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import rfc8785

from tests.support.versions import KINDS, quickly, table
from treestill import DataError, Limits
from treestill._entry.tree import frozen_of
from treestill._evidence.bundle import check_consistency, make_bundle
from treestill._explain.released.format_1 import Format1
from treestill._explain.replaying import replay
from treestill._tables.instances import InstanceReader

INSTANCE = {"A": "0.5", "b": None, "c": 30, "kind": "x", "customer": 2**60}


@cache
def distilled(kind):
    return quickly(KINDS[kind][0], table(600), **KINDS[kind][1])


def stored_explanation(kind, **options):
    result = distilled(kind)
    batch = InstanceReader(result.signature.columns, Limits()).read([INSTANCE])
    answer = np.ravel(KINDS[kind][0](table(1))).tolist()
    options = {"black_box": answer, "production": answer, "warnings": batch.warnings.get(0, {}).values()} | options
    body = Format1(frozen_of(result.tree), result.fidelity).explain(batch.rows[0], **options)
    return {
        "id": "e1",
        "tree_sha256": result.tree.sha256,
        "instance": dict(INSTANCE),
        **json.loads(rfc8785.dumps(body)),
    }


def replayed(kind, stored, black_box=None):
    result = distilled(kind)
    return replay(stored, frozen_of(result.tree), result.fidelity, result.signature.columns, black_box)


def bundled(kind, stored):
    result = distilled(kind)
    columns = result.signature.model_dump(mode="json")["columns"]
    return json.loads(json.dumps(make_bundle(stored, frozen_of(result.tree), result.fidelity, columns)))


def places(node, path=()):
    if isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from places(value, (*path, key))
    else:
        yield path


def altered(document, path, change):
    document = node = copy.deepcopy(document)
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = change(node[path[-1]])
    return document


def nudge(value):
    return not value if isinstance(value, bool) else "other" if value is None or isinstance(value, str) else value + 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [{}, {"black_box": None}, {"black_box": None, "failure": "It timed out."}])
def test_an_untouched_explanation_matches(kind, options):
    stored = stored_explanation(kind, **options)
    assert replayed(kind, stored)["mismatches"] == []
    outcome = check_consistency(bundled(kind, stored))
    assert outcome["match"]


def test_a_change_to_any_computed_value_is_a_mismatch():
    stored = stored_explanation("binary", reasons_for="repaid")
    for path in places(stored):
        if path[0] not in ("id", "instance", "format"):
            assert not replayed("binary", altered(stored, path, nudge))["match"], path


def test_a_mismatch_names_the_field_and_both_values():
    stored = stored_explanation("regression")
    (mismatch,) = replayed("regression", altered(stored, ("score", 0), lambda _: 99))["mismatches"]
    assert mismatch == {"field": "score.0", "stored": 99, "recomputed": stored["score"][0]}


def test_the_black_box_is_checked_only_when_it_is_run_again():
    stored = stored_explanation("regression")
    (output,) = stored["black_box"]["output"]
    assert "black_box" not in replayed("regression", stored)["checked"]
    assert "black_box" in replayed("regression", stored, [output + 1e-7])["checked"]
    assert [replayed("regression", stored, [now])["match"] for now in (output + 1e-7, output + 0.1, np.nan)] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("instance", [INSTANCE | {"A": -0.5}, {"b": 1}, None])
def test_new_hashes_do_not_hide_another_instance(instance):
    assert not check_consistency(bundled("regression", stored_explanation("regression") | {"instance": instance}))[
        "match"
    ]


@pytest.mark.parametrize(
    "path",
    [
        ("explanation", "id"),
        ("tree", "nodes", 0, "split", "threshold"),
        ("tree", "nodes", 0, "left"),
        ("fidelity", "train", "r2"),
        ("fidelity", "verdict", "grade"),
        ("columns", 0, "name"),
    ],
)
def test_an_edited_bundle_fails_its_hash(path):
    outcome = check_consistency(altered(bundled("regression", stored_explanation("regression")), path, nudge))
    assert (outcome["match"], outcome["mismatches"][0]["field"]) == (False, f"sha256.{path[0]}")


def test_the_hash_of_a_bundles_tree_is_the_versions_own():
    assert bundled("binary", stored_explanation("binary"))["sha256"]["tree"] == distilled("binary").tree.sha256


@pytest.mark.parametrize("document", [None, [], "text", {}, {"bundle_format": 2}])
def test_what_is_not_a_bundle_is_refused(document):
    with pytest.raises(DataError, match="not an explanation bundle"):
        check_consistency(document)


def test_a_bundle_of_the_first_release_still_verifies():
    """Stored explanations must replay for years: their arithmetic and their wording may never change."""
    bundle = json.loads((Path(__file__).parent / "bundle-format-1.json").read_text(encoding="utf-8"))
    assert check_consistency(bundle)["mismatches"] == []
