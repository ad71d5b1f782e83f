"""What holds of `auto` on any table: seeded random black boxes, on awkward columns."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from tests.support.evaluate_tree import evaluate
from treestill import distill

LEAVES = ["sparse", "sparse", "sparse", "linear", "constant", "gam", "lasso"]


def awkward_table(random, rows):
    table = pd.DataFrame(
        {
            "plain": random.normal(size=rows),
            "skewed": random.lognormal(0, 2, rows),
            "count": random.integers(6, size=rows),
            "tiny": random.normal(size=rows) * 1e-9,
            "huge": 1e9 + random.normal(size=rows) * 1e6,
            "same": 1.5,
            "gappy": np.where(random.random(rows) < 0.3, np.nan, random.normal(size=rows)),
            "flag": random.random(rows) < 0.2,
            "kind": random.choice(np.array([*"abcdefghijklmn", None], dtype=object), rows),
        }
    )
    return table.assign(twin=2 * table.plain)


def random_black_box(random, kind):
    hidden, last = random.normal(size=(8, 6)), random.normal(size=(6, {"regression": 1, "binary": 2}.get(kind, 3)))

    def black_box(rows):
        parts = [rows.plain, np.log(rows.skewed), rows["count"] - 2, rows.tiny * 1e9, rows.huge / 1e6 - 1e3]
        parts += [rows.gappy.fillna(2), rows.flag, rows.kind.isin(list("adgh"))]
        scores = np.tanh(np.column_stack(parts).astype(float) @ hidden / 2) @ last
        if kind == "labels":
            return np.array(["low", "mid", "high"])[scores.argmax(axis=1)]
        return softmax(2 * scores, axis=1) if kind in ("binary", "multiclass") else scores

    return black_box


@pytest.mark.parametrize("seed", range(20))
def test_limits_hold_and_the_json_alone_gives_the_predictions(seed):
    random = np.random.default_rng(seed)
    kind = ["regression", "binary", "multiclass", "several", "labels"][seed % 5]
    table = awkward_table(random, int(random.choice([12, 150, 700])))
    limits = {
        "max_leaves": int(random.integers(1, 7)),
        "max_terms": int(random.choice([0, 1, 4, 40])),
        "max_depth": int(random.integers(1, 5)),
        "min_samples_leaf": int(random.choice([1, 10, 50])),
    }
    config = limits | {"leaf": LEAVES[seed % 7]} | ({"reading": "values"} if kind == "several" else {})
    result = distill(random_black_box(random, kind), table, holdout=0, stability_runs=0, synthetic_rows=1500, **config)

    document = result.tree.to_dict()
    leaves = [node for node in document["nodes"] if "leaf" in node]
    assert len(leaves) <= limits["max_leaves"]
    assert max(len(node["leaf"]["terms"]) for node in leaves) <= limits["max_terms"]
    assert min(node["n"] for node in leaves) >= min(limits["min_samples_leaf"], len(table))
    assert max(len(row["path"]) for row in result.tree.explain(table)) <= limits["max_depth"]
    assert {node["id"]: node["n"] for node in leaves} == pd.Series(result.tree.apply(table)).value_counts().to_dict()
    assert result.fidelity["train"]["n"] == len(table)
    spelled = table.assign(flag=np.where(table.flag, "true", "false"))
    records = spelled.astype(object).where(table.notna(), None).to_dict("records")
    by_hand = np.array([evaluate(document, record)[2] for record in records])
    np.testing.assert_allclose(result.tree.predict(table), by_hand, rtol=1e-9, atol=1e-9)


def test_the_default_size_is_readable_and_is_the_smallest_close_to_the_best():
    random = np.random.default_rng(1)
    result = distill(
        random_black_box(random, "regression"), awkward_table(random, 2000), stability_runs=0, synthetic_rows=0
    )
    assert result.tree.measures()["size"] <= 40
    curve = result.fidelity["curve"]
    best = max(point["r2"] for point in curve["points"])
    close = [point for point in curve["points"] if 1 - point["r2"] <= 1.03 * (1 - best) + 0.0005]
    assert curve["measured_on"] == "validation"
    assert close[0]["chosen"]
    assert close[0]["leaves"] == result.tree.n_leaves


@pytest.mark.parametrize("kind", ["regression", "binary", "multiclass"])
def test_auto_is_more_faithful_than_slim_of_the_same_size(kind):
    random = np.random.default_rng(2)
    black_box, table = random_black_box(random, kind), awkward_table(random, 1500)
    size = {"max_leaves": 4, "max_terms": 10, "stability_runs": 0, "holdout": 0.4}
    auto = distill(black_box, table, synthetic_rows=5000, **size).fidelity["holdout"]["r2"]
    slim = distill(black_box, table, algorithm="slim", gamma=0, **size).fidelity["holdout"]["r2"]
    assert 1 - auto < 0.9 * (1 - slim)


@pytest.mark.parametrize("algorithm", ["auto", "slim", "guide", "cart"])
def test_synthetic_rows_hold_only_cells_of_fitting_rows_and_count_nowhere(algorithm):
    random = np.random.default_rng(3)
    table, unseen, asked = awkward_table(random, 400), awkward_table(random, 100), []
    model = random_black_box(random, "regression")

    def black_box(rows):
        asked.append(rows)
        return model(rows)

    result = distill(black_box, table, unseen, algorithm=algorithm, synthetic_rows=3000, stability_runs=0)
    synthetic = next(rows for rows in asked if len(rows) == 3000)
    for name in table:
        assert synthetic[name].dropna().isin(table[name]).all()
        assert synthetic[name].isna().mean() == pytest.approx(table[name].isna().mean(), abs=0.05)
    assert len(synthetic.drop_duplicates()) > 2000
    assert result.provenance["rows"]["synthetic"] == 3000
    assert result.tree.to_dict()["nodes"][0]["n"] == result.fidelity["train"]["n"] == 400
    assert result.fidelity["holdout"]["n"] == 100
