"""A level that neither the model's encoder nor the tree knows gets one warning."""

import json
from functools import cache

import pandas as pd

from tests.blackbox.models import zoo_files
from tests.support.samples import QUICK
from treestill import distill
from treestill._entry.tree import frozen_of
from treestill._explain.replaying import replay


@cache
def explained():
    model, data = zoo_files("sklearn_named_inputs")
    result = distill(model, data, **QUICK)
    name = next(column.name for column in result.signature.columns if column.type == "text")
    instance = json.loads(pd.read_csv(data).iloc[0].to_json()) | {name: "boat"}
    return result, name, result.explain([instance])[0] | {"instance": instance, "tree_sha256": result.tree.sha256}


def test_the_one_warning_says_what_both_did():
    [warning] = [text for text in explained()[2]["warnings"] if "boat" in text]
    assert "unseen level 'boat'" in warning
    assert "encoder does not know" in warning and "(it knows '" in warning


def test_a_record_replays_only_with_that_warning():
    result, _, stored = explained()
    version = frozen_of(result.tree), result.fidelity, result.signature.columns
    without = stored | {"warnings": [text for text in stored["warnings"] if "boat" not in text]}
    assert [replay(one, *version)["match"] for one in (stored, without)] == [True, False]
