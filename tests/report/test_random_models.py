"""Seeded random black boxes, with odd names, missing values and far values, through every part of the audit."""

import json

import pandas as pd
import pytest

from tests.support.random_trees import random_rows, random_tree
from tests.support.versions import version_of
from treestill import Limits, Tree
from treestill._diff.diffing import diff
from treestill._drift.evaluation import evaluate
from treestill._evidence.bundle import check_consistency, make_bundle
from treestill._explain.released.format_1 import Format1
from treestill._tables.instances import InstanceReader

ALGORITHMS = ["auto", "slim", "cart", "guide"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(14))
def test_every_figure_is_finite_and_every_explanation_verifies(seed):
    document = random_tree(seed)
    hidden = Tree.from_dict(document)
    frame = pd.DataFrame(random_rows(document, seed, count=[12, 60, 300][seed % 3]))
    config = {
        "reading": "values" if hidden.classes is None else "probabilities",
        "algorithm": ALGORITHMS[seed % len(ALGORITHMS)],
        "min_samples_leaf": 10,
        "synthetic_rows": 300,
        "stability_runs": 2,
        "group_by": [frame.columns[0]],
    }
    before = version_of(lambda rows: hidden.predict(rows), frame, **config)
    after = version_of(
        lambda rows: hidden.predict(rows)[:, ::-1] ** (2 if hidden.classes is None else 1), frame, **config
    )
    json.dumps([after.report, evaluate(after, frame, Limits()), diff(before, after, frame, Limits())], allow_nan=False)

    columns, instances = after.black_box.signature.columns, random_rows(document, seed + 100, count=3)
    batch, explainer = InstanceReader(columns, Limits()).read(instances), Format1(after.tree, after.report)
    answers = after.black_box.predict(batch.columns).tolist()
    notes = [batch.warnings.get(at, {}).values() for at in range(len(batch))]
    for instance, row, answer, warnings in zip(instances, batch.rows, answers, notes, strict=True):
        stored = {"instance": instance, "tree_sha256": after.tree.sha256} | explainer.explain(
            row, answer, warnings=warnings
        )
        as_stored = [column.model_dump(mode="json") for column in columns]
        bundle = json.dumps(make_bundle(stored, after.tree, after.report, as_stored), allow_nan=False)
        assert check_consistency(json.loads(bundle))["mismatches"] == []
