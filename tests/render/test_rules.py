"""The printed rules are read back here as a person would read them, and must give the tree's predictions."""

import csv
import io
import json
import re

import numpy as np
import pytest

from tests.support.evaluate_tree import apply_link
from tests.support.random_trees import random_rows, random_tree
from treestill import Tree
from treestill._entry.tree import frozen_of
from treestill._render.rule_list import rules, rules_csv, rules_text
from treestill._render.spreadsheet import write_csv
from treestill._render.text import tree_text
from treestill._tree.document import ALL_NUMBERS

STRING = r'"(?:[^"\\]|\\.)*"'
NAME = rf"(?:{STRING}|[^\W\d][\w.]*)"
NUMBER = r"-?[\d.]+(?:e[-+]\d+)?"
LEVELS = rf'\{{(?:{STRING}|[^}}"])*\}}'
CLAUSE = re.compile(
    rf"\(?(?:(?P<low>{NUMBER}) < )?(?P<name>{NAME}) (?:(?P<op><=|>) (?P<limit>{NUMBER})|in (?P<levels>{LEVELS})|is)"
    r"(?P<routes>(?:(?: or)? (?:unseen|missing|impossible))*)\)?(?: and |$)"
)
BASES = {
    rf"max\((?P<name>{NAME}) (?P<sign>[-+]) (?P<k>{NUMBER}), 0\)": lambda x, m: max(x + float(m["sign"] + m["k"]), 0),
    rf"max\((?P<k>{NUMBER}) - (?P<name>{NAME}), 0\)": lambda x, m: max(float(m["k"]) - x, 0),
    rf"\[(?P<name>{NAME}) > (?P<k>{NUMBER})\]": lambda x, m: x > float(m["k"]),
    rf"\[(?P<name>{NAME}) in (?P<levels>{LEVELS})\]": lambda x, m: x in levels_in(m["levels"]),
    rf"\[(?P<name>{NAME}) is missing\]": None,
    rf"(?P<name>{NAME})\^2": lambda x, m: x * x,
    rf"(?P<name>{NAME})": lambda x, m: x,
}


def unquoted(text):
    return json.loads(text) if text.startswith('"') else text


def levels_in(text):
    return [unquoted(level) for level in re.findall(rf'{STRING}|[^\s,"][^,"]*', text[1:-1])]


def meets(rule, row, known):
    position, verdicts = 0, []
    while rule != "all rows" and position < len(rule):
        clause = CLAUSE.match(rule, position)
        position, name = clause.end(), unquoted(clause["name"])
        value = row[name]
        if value is None:
            verdicts.append("missing" in clause["routes"])
        elif isinstance(value, str):
            listed = value in levels_in(clause["levels"] or "{}")
            verdicts.append(listed if value in known[name] else "unseen" in clause["routes"])
        else:
            within = clause["op"] and (value <= float(clause["limit"])) == (clause["op"] == "<=")
            verdicts.append(within and value > float(clause["low"] or "-inf"))
    return all(verdicts)


def prepared(where, row):
    values = dict(row)
    for name, fill, low, high in re.findall(
        rf"({NAME}) is ({NUMBER}) if missing(?:, kept within ({NUMBER}) to ({NUMBER}))?", where
    ):
        value = float(fill) if row[unquoted(name)] is None else row[unquoted(name)]
        values[unquoted(name)] = min(max(value, float(low or "-inf")), float(high or "inf"))
    return values


def work_out(formula, where, row):
    start = re.match(rf"(?:\w+\((?:{NAME}|\d+)\)|{NAME}) = ({NUMBER})", formula)
    total, rest, values = float(start[1]), formula[start.end() :], prepared(where, row)
    while rest:
        coef = re.match(rf" ([-+]) ({NUMBER}) \* ", rest)
        rest = rest[coef.end() :]
        match, basis = next((found, basis) for pattern, basis in BASES.items() if (found := re.match(pattern, rest)))
        name, rest = unquoted(match["name"]), rest[match.end() :]
        total += float(coef[1] + coef[2]) * (basis(values[name], match) if basis else row[name] is None)
    return total


@pytest.mark.parametrize("seed", range(70))
def test_the_words_in_the_csv_reproduce_the_predictions(seed):
    document = random_tree(seed)
    tree, rows = Tree(document), random_rows(document, seed, 30)
    known = {feature["name"]: feature.get("levels") for feature in document["features"]}
    lines = csv.DictReader(io.StringIO(rules_csv(frozen_of(tree)), newline=""))
    table = [{key: cell.removeprefix("'") for key, cell in line.items()} for line in lines]
    assert len(table) == tree.n_leaves
    for row, leaf, output in zip(rows, tree.apply(rows), tree.predict(rows), strict=True):
        (line,) = [line for line in table if meets(line["rule"], row, known)]
        scores = [work_out(cell, line["where"], row) for key, cell in line.items() if key.startswith("formula")]
        assert int(line["leaf"]) == leaf
        np.testing.assert_allclose(apply_link(document["link"], scores), output, rtol=1e-12, atol=1e-13)


def passes(condition, value, known):
    if value is None:
        return condition["missing"]
    if condition["levels"] is not None:
        return value in condition["levels"] if value in known else condition["unseen"]
    low, high = condition["above"], condition["at_most"]
    return (low is None or value > low) and (high is None or value <= high)


@pytest.mark.parametrize("seed", range(40))
def test_every_row_meets_the_conditions_of_its_leaf_alone(seed):
    document = random_tree(seed, leaves=12, features=3)
    tree, rows = Tree(document), random_rows(document, seed)
    known = {feature["name"]: feature.get("levels") for feature in document["features"]}
    table = json.loads(json.dumps(rules(frozen_of(tree)), allow_nan=False))
    assert sum(rule["share"] for rule in table) == pytest.approx(1)
    for row, leaf in zip(rows, tree.apply(rows), strict=True):
        met = [r for r in table if all(passes(c, row[c["feature"]], known[c["feature"]]) for c in r["conditions"])]
        assert [rule["leaf"] for rule in met] == [leaf]


def test_a_split_on_missingness_shows_no_threshold():
    document = random_tree(0, leaves=2, features=1, hostile=False)
    document["features"] = [{"name": "age", "kind": "numeric"}]
    document["nodes"][0]["split"] = {"feature": "age", "threshold": ALL_NUMBERS, "missing": "right"}
    for node in document["nodes"][1:]:
        node["leaf"] = {"intercept": node["mean_score"], "terms": []}
    tree = Tree(document)
    assert [rule["rule"] for rule in tree.rules()] == ["age is given", "age is missing"]
    assert "e+308" not in str(tree) + rules_text(frozen_of(tree)) + tree.to_svg()


def test_changing_a_rule_leaves_the_tree_alone():
    document = random_tree(0, terms=3)
    tree = Tree(document)
    tree.rules()[0]["terms"][0]["coef"][0] = 99
    assert tree == Tree(document)


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("render", [tree_text, rules_text])
def test_text_names_every_leaf_and_has_no_control_characters(render, seed):
    tree = Tree(random_tree(seed, hostile=True))
    text = render(frozen_of(tree))
    assert re.findall(r"Leaf (\d+):", text) == [str(rule["leaf"]) for rule in tree.rules()]
    assert not re.search("[\x00-\x09\x0b-\x1f]", text)


def test_a_tree_prints_as_a_scorecard():
    terms = [
        {"feature": "age", "basis": "above", "knot": 25.123456789, "coef": [-0.0212345678], "mean": 0},
        {"feature": "home", "basis": "in", "levels": ["rent"], "coef": [0.8], "mean": 0},
    ]
    young = {"intercept": [0.3], "bounds": {"age": [18, 41]}, "fill": {"age": 30}, "terms": terms}
    split = {"feature": "age", "threshold": 41.0000001, "missing": "left"}
    document = {"format": 1, "algorithm": "slim", "task": "binary", "link": "logistic", "cutoff": 0.3}
    document["classes"] = document["outputs"] = ["repaid", "default"]
    document["features"] = [
        {"name": "age", "kind": "numeric"},
        {"name": "home", "kind": "categorical", "levels": ["own", "rent"]},
    ]
    document["nodes"] = [
        {"id": 0, "n": 900, "mean_score": [-0.5], "left": 1, "right": 2, "split": split},
        {"id": 1, "n": 500, "mean_score": [0.3], "leaf": young},
        {"id": 2, "n": 400, "mean_score": [-1.5], "leaf": {"intercept": [-1.5], "terms": []}},
    ]
    lines = str(Tree(document)).splitlines()
    assert 'log-odds of "default"' in lines[1] and 'above 0.3, otherwise "repaid"' in lines[1]
    assert lines[4:] == [
        "age <= 41.0000001 or missing",
        "|   Leaf 1: 500 rows (55.6%), mean P(default) 57.4%",
        "|     log_odds(default) =",
        "|                   0.3",
        "|             -0.021235 * max(age - 25.123456789, 0)   (30 if missing, kept within 18 to 41)",
        "|                  +0.8 * [home in {rent}]",
        "age > 41.0000001",
        "|   Leaf 2: 400 rows (44.4%), mean P(default) 18.2%",
        "|     log_odds(default) =",
        "|                  -1.5",
    ]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-x", "@cmd", "\t=1", "\r=1", "  =1", "\uff1d1", "'quoted"])
def test_text_that_a_spreadsheet_would_run_gets_an_apostrophe(text):
    assert next(csv.reader(io.StringIO(write_csv([[text]]), newline=""))) == [f"'{text}"]


def test_other_cells_are_written_as_they_are():
    written = write_csv([[-1.5, 0.1 + 0.2, 3, None, True, 'a;=1, "b"\nc', "年齢"]])
    assert written == '-1.5,0.30000000000000004,3,"","true","a;=1, ""b""\nc","年齢"\r\n'
