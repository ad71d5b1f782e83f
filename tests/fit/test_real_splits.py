"""The default tree finds the black box's scale, splits only on interactions, and never loses by more size."""

import numpy as np
import pytest
from scipy.special import expit

from tests.fit.test_known_black_boxes import leaves_of, splits_of, uniform
from treestill import distill
from treestill._base.config import Config
from treestill._fit.fitting import fit_tree
from treestill._fit.growth.node import Cut
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import Term
from treestill._fit.scorecard.card import Card, Entry
from treestill._fit.scorecard.confirming import Confirmer
from treestill._fit.scorecard.slivers import without_slivers
from treestill._tables.schema import Schema, describe_features

LINKS = {
    "identity": lambda score: 10 + score[:, None],
    "log": lambda score: np.exp(score[:, None]),
    "logistic": lambda score: expit(np.outer(score, [-2, 2])),
}


def main_effects(rows):
    return np.sin(3 * rows["x1"]) + rows["x2"] ** 2 - 0.8 * rows["x3"] + 0.7 * (rows["x4"] > 0.3)


def crossed(rows):
    return main_effects(rows) + 1.5 * (rows["x3"] > 0.2) * rows["x4"]


def tangled(rows):
    return 0.6 * crossed(rows) + rows["x1"] * rows["x2"] - 0.5 * rows["x2"] * rows["x3"]


def columns_of(rows, seed):
    return {name: values.to_numpy() for name, values in uniform(rows, 4, seed).items()}


def schema_of(columns, link):
    kind = ("binary", [0, 1], ["0", "1"]) if link == "logistic" else ("regression", None, ["y"])
    return Schema(describe_features(columns)[0], *kind)


def fit(score, scale, seed=0, rows=800, **config):
    def black_box(columns):
        return LINKS[scale](score(columns))

    columns, config = columns_of(rows, seed), Config(synthetic_rows=2000, **config)
    return fit_tree(columns, black_box(columns), schema_of(columns, scale), config, black_box=black_box)


@pytest.mark.parametrize("link", LINKS)
def test_main_effects_give_one_scorecard_on_their_own_scale(link):
    tree = fit(main_effects, link).tree
    assert (tree.document["link"], tree.n_leaves) == (link, 1)


@pytest.mark.parametrize("link", LINKS)
def test_one_interaction_gives_one_confirmed_split_on_any_rows(link):
    for seed in (1, 2):
        fitted = fit(crossed, link, seed)
        assert [(split["feature"], split["threshold"]) for split in splits_of(fitted.tree)] == [
            ("x3", pytest.approx(0.2, abs=0.02))
        ]
        assert fitted.strengths == {0: pytest.approx(1, abs=0.1)}


@pytest.mark.parametrize(("config", "is_found"), [({}, True), ({"max_leaves": 1}, False)])
def test_having_no_splits_is_a_finding_unless_none_was_allowed(config, is_found):
    result = distill(main_effects, uniform(400, 4), synthetic_rows=1000, stability_runs=0, proxy_rows=0, **config)
    assert any("no splits" in text for text in result.fidelity["verdict"]["findings"]) == is_found


def test_the_identity_link_can_be_insisted_on():
    assert fit(main_effects, "log", link="identity", max_size=4).tree.document["link"] == "identity"


@pytest.mark.parametrize(("slope", "strength"), [(0, 0), (1, 0.5), (2, 1), (-2, 0)])
def test_a_splits_strength_is_the_share_of_its_claim_that_the_black_box_has(slope, strength):
    def black_box(rows):
        return (main_effects(rows) + slope * (rows["x1"] <= 0) * rows["x2"])[:, None]

    columns = columns_of(300, 0)
    x = np.column_stack([*columns.values()])
    sample = Sample.create(schema_of(columns, "identity"), x, black_box(columns), Config())
    card = Card({"": Cut(0, 0.0, 0.0)}, (Entry("l", Term(1)),), {1: 0.0}, np.array([[0.0], [3.0], [2.0]]))
    assert Confirmer(sample, columns, black_box, 0).strength(card, "") == pytest.approx(strength, abs=1e-9)


def test_a_knot_at_the_edge_of_its_node_goes_and_one_beside_another_joins_it():
    columns = columns_of(2000, 0)
    sample = Sample.create(
        schema_of(columns, "identity"), np.column_stack([*columns.values()]), np.ones((2000, 1)), Config()
    )
    edge, step, beside, tail = (
        Entry(path, Term(0, *term))
        for path, *term in (("r", "below", 0.004), ("", "step", 0.5), ("r", "above", 0.502), ("r", "above", 0.99))
    )
    card = without_slivers(sample, Card({"": Cut(0, 0.0, 0.0)}, (edge, step, beside, tail), {0: 0.0}))
    assert set(card.entries) == {step, Entry("r", Term(0, "above", 0.5)), tail}


@pytest.mark.parametrize("link", LINKS)
def test_more_size_is_never_worse(link):
    unseen = columns_of(3000, 9)
    truth = LINKS[link](tangled(unseen))
    trees = [fit(tangled, link, rows=1500, max_size=size).tree for size in (6, 12, 20, 30, 40)]
    errors = [np.square(tree.predict(unseen) - truth).sum() for tree in trees]
    assert all(error <= 1.05 * min(errors[: index + 1]) for index, error in enumerate(errors))
    assert all(leaf["terms"] for tree in trees for leaf in leaves_of(tree))


def test_the_default_of_a_wide_network_on_few_rows_is_nearly_as_faithful_as_the_largest():
    random = np.random.default_rng(0)
    inner, outer = random.normal(size=(30, 20)), random.normal(size=(20, 1))

    def black_box(columns):
        return LINKS["logistic"]((np.maximum(np.column_stack([*columns.values()]) @ inner, 0) @ outer)[:, 0] / 4)

    columns, unseen = ({name: cells.to_numpy() for name, cells in uniform(n, 30, n).items()} for n in (400, 2000))
    fitting = columns, black_box(columns), schema_of(columns, "logistic")
    trees = (
        fit_tree(*fitting, Config(synthetic_rows=4000, max_size=size), black_box=black_box).tree for size in (None, 40)
    )
    default, largest = (np.square(tree.predict(unseen) - black_box(unseen)).sum() for tree in trees)
    assert default <= 1.3 * largest
