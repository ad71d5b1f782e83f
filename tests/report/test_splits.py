"""What a split means, what the tree leaves out, and a log tree as a tariff."""

import json
import math
import re
from functools import cache

import numpy as np
import pytest

from tests.support.versions import KINDS, quickly, table, two_regimes
from treestill import Tree, TreestillError
from treestill._render.report import report_html

AUTO = {"algorithm": "auto", "max_leaves": None, "synthetic_rows": 2000, "proxy_rows": 0}


def rate(frame):
    return np.exp(frame["c"] + 0.5 * frame["a"] + np.log(2) * ((frame["a"] > 0) & (frame["kind"] == "x")))


@cache
def priced():
    return quickly(rate, **AUTO | {"stability_runs": 2, "link": "log"})


def test_a_split_is_worded_and_drawn_from_the_black_box():
    (split,) = priced().fidelity["splits"]
    assert split["strength"] > 0.9 and split["recurs"] is not None
    curves = split["curves"]
    assert {curves["feature"], priced().tree.to_dict()["nodes"][0]["split"]["feature"]} == {"a", "kind"}
    assert np.ptp(np.log(np.divide(*curves["black_box"]))) == pytest.approx(np.log(2), abs=0.02)
    one, other = ([*map(float, re.findall(r"by ([\d.]+\d|\d)", split["summary"])), 1.0])[:2]
    assert abs(np.log(one / other)) == pytest.approx(np.log(2), abs=0.03)
    page = report_html({"tree": priced().tree.to_dict()}, priced().fidelity)
    assert f"The black box by {curves['feature']}" in page and 'id="tariff"' in page


def test_a_split_of_a_model_that_adds_up_claims_no_interaction():
    report = quickly(lambda rows: 3 * (rows["a"] > 0) + rows["b"], algorithm="cart", proxy_rows=0).fidelity
    assert [split["curves"] for split in report["splits"]] == [None] * 3
    assert report["splits"][0]["summary"].endswith(" by 3.")


@pytest.mark.parametrize("kind", KINDS)
def test_every_split_of_every_task_has_a_meaning(kind):
    model, config = KINDS[kind]
    result = quickly(model, proxy_rows=0, **config)
    nodes = [node["id"] for node in result.tree.to_dict()["nodes"] if "split" in node]
    assert sorted(split["node"] for split in result.fidelity["splits"]) == nodes
    assert all(0 <= split["strength"] <= 1 for split in result.fidelity["splits"])


def test_without_a_model_a_split_is_not_called_confirmed():
    frame = table().assign(score=two_regimes)
    (split,) = quickly(None, frame, score_columns="score", max_leaves=2, proxy_rows=0).fidelity["splits"]
    assert (split["strength"], split["curves"]) == (None, None) and split["summary"].startswith("In the tree")


def test_an_interaction_that_the_tree_leaves_out_is_told_from_one_that_it_has():
    def model(rows):
        return two_regimes(rows) + 2 * rows["c"] * (rows["kind"] == "y")

    pairs = quickly(model, max_leaves=2, proxy_rows=0).fidelity["interactions"]
    shares = {frozenset(pair["features"]): pair["in_tree"] for pair in pairs}
    assert shares[frozenset("ab")] > 0.9 and shares[frozenset(["c", "kind"])] < 0.1
    left_out = next(pair["summary"] for pair in pairs if "kind" in pair["features"])
    start, end, steep, gentle = map(float, re.findall(r"-?\d+\.?\d*", left_out))
    assert "kind is y" in left_out and np.divide([steep, gentle], end - start) == pytest.approx([3, 1], abs=0.02)


def cancelling():
    """The root's slope on `a` is steep past 0.2, and past 0.6 a leaf takes it back."""
    document = priced().tree.to_dict()
    root, *leaves = document["nodes"]
    root["split"] = {"feature": "a", "threshold": 0.5, "missing": "right"}
    hinge = {"feature": "a", "basis": "above", "mean": 0.0}
    shared = [
        {**hinge, "knot": 0.2, "coef": [3.0], "node": 0},
        {**hinge, "feature": "c", "knot": 0, "coef": [1], "node": 0},
    ]
    for node in leaves:
        own = [{**hinge, "knot": 0.6, "coef": [-3.0], "node": node["id"]}] * (node["id"] == root["right"])
        ends = {"bounds": dict.fromkeys("ac", (-1.0, 1.0)), "fill": dict.fromkeys("ac", 0.0)}
        node["leaf"] = {"intercept": node["mean_score"], "terms": shared + own, **ends}
    return Tree.from_json(json.dumps(document))


def test_a_tariff_gives_a_features_net_relativity():
    lines = [line for line in cancelling().tariff() if line["values"] != "missing"]
    assert {line["feature"] for line in lines if line["applies_to"] == "all rows"} == {None, "c"}
    high = [line for line in lines if line["feature"] == "a" and line["applies_to"].startswith("a >")]
    assert [line[end] for line in high for end in ("factor", "factor_at_end")] == pytest.approx(np.exp([0, *[0.3] * 3]))


@pytest.mark.parametrize("make", [lambda: priced().tree, cancelling])
def test_a_tariff_gives_the_trees_output_by_hand(make):
    tree = make()

    def meets(row, words):
        test = words.split(" or ")[0]
        if found := re.fullmatch(r"(\w+) in \{(.*)\}", test):
            return row[found[1]] in found[2].split(", ")
        return test == "all rows" or bool(row.to_frame().T.infer_objects().eval(test).item())

    def factor(row, lines):
        value = row[lines[0]["feature"]]
        for line in lines:
            if isinstance(value, str):
                if line["values"] == "any other" or value in line["values"].strip("{}").split(", "):
                    return line["factor"]
                continue
            ends = line["values"].replace("up to", "-9 to").replace("over ", "").split(" to ")
            if not ends[1:] or value <= float(ends[1]):
                return line["factor"] * line["factor_per_unit"] ** (value - float(ends[0]))
        raise AssertionError(value)

    rows = table(20, seed=7).query("abs(a) < 0.95 and abs(b) < 0.95 and abs(c) < 0.95")
    for (_, row), output in zip(rows.iterrows(), tree.predict(rows)[:, 0], strict=True):
        tables = {}
        for line in (line for line in tree.tariff() if meets(row, line["applies_to"])):
            tables.setdefault((line["applies_to"], line["feature"]), []).append(line)
        names = [name for _, name in tables if name]
        assert len(names) == len(set(names))
        factors = [factor(row, lines) if name else lines[0]["factor"] for (_, name), lines in tables.items()]
        assert math.prod(factors) == pytest.approx(output, rel=1e-5)


def test_a_tree_that_adds_up_is_no_tariff():
    with pytest.raises(TreestillError) as caught:
        quickly(two_regimes, proxy_rows=0).tree.tariff()
    assert caught.value.code == "not_a_tariff"
