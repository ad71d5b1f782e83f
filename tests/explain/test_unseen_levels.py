"""A level that neither the model's encoder nor the tree knows gets one warning."""

import json
from functools import cache

import pandas as pd
import pytest

from tests.blackbox.models import zoo_files
from tests.support.samples import QUICK
from treestill import Limits, distill
from treestill._entry.tree import frozen_of
from treestill._explain.replaying import replay
from treestill._inputs.tables.instances import InstanceReader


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
    assert "encoder does not know (it knows '" in warning


@pytest.mark.parametrize(
    ("kept", "matches"), [(["joined"], True), (["encoder", "tree"], True), (["encoder"], False), (["tree"], False)]
)
def test_a_record_replays_with_the_one_warning_or_the_earlier_two(kept, matches):
    result, name, stored = explained()
    columns, others = result.signature.columns, [text for text in stored["warnings"] if "boat" not in text]
    texts = {
        "joined": next(text for text in stored["warnings"] if "boat" in text),
        "encoder": InstanceReader(columns, Limits()).read([stored["instance"]]).warnings[0][0],
        "tree": f"'{name}' has the unseen level 'boat', which is not in the reference rows.",
    }
    stored = stored | {"warnings": [*(texts[key] for key in kept), *others]}
    assert replay(stored, frozen_of(result.tree), result.fidelity, columns)["match"] == matches
