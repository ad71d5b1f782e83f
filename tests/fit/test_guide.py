"""GUIDE's tests, its choice of feature and its bootstrap factor."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from tests.fit.mixed_rows import nodes_of, schema_for
from treestill import ModelTreeRegressor
from treestill._base.config import Config
from treestill._fit.growth.sample import Sample
from treestill._fit.published.catalogue import grow_published
from treestill._fit.published.guide import fair_factor
from treestill._tree.encoding import encode

ROWS = 800


def table(seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(-1, 1, (ROWS, 3)), columns=["a", "b", "c"])
    return frame.assign(flag=random.integers(0, 2, ROWS), kind=random.choice(list("pqrstu"), ROWS))


def root_of(frame, y, **settings):
    return nodes_of(ModelTreeRegressor("guide", max_depth=1, gamma=0.0, **settings).fit(frame, y))[0]


def test_the_statistics_are_pearsons_on_the_residuals_signs():
    frame = table()
    y = frame.a * frame.b + 0.2 * frame.c**2
    design = np.column_stack([np.ones(ROWS), pd.get_dummies(frame, drop_first=True, dtype=float)])
    signs = y > design @ np.linalg.lstsq(design, y)[0]
    groups = {name: pd.qcut(frame[name], 4) for name in "abc"} | {"flag": frame.flag, "kind": frame.kind}
    halves = [frame[name] > frame[name].median() for name in "ab"]

    evidence = root_of(frame, y)["evidence"]

    for test in evidence["tests"]:
        expected = chi2_contingency(pd.crosstab(groups[test["feature"]], signs))
        assert test["statistic"] == pytest.approx(expected.statistic)
        assert test["p_value"] == pytest.approx(min(15 * expected.pvalue, 1))
    assert (evidence["test"], evidence["pair"]) == ("interaction", ["a", "b"])
    assert evidence["statistic"] == pytest.approx(chi2_contingency(pd.crosstab(halves, signs)).statistic)


def test_curvature_picks_the_curved_feature():
    frame = table()
    root = root_of(frame, frame.a + frame.c**2)
    assert (root["evidence"]["test"], root["split"]["feature"]) == ("curvature", "c")


def test_of_an_interacting_pair_the_categorical_one_is_split():
    frame = table()
    root = root_of(frame, frame.b * np.where(frame.kind.isin(["p", "t"]), 1, -1))
    assert root["split"]["left_levels"] == ["p", "t"]


def test_of_two_numbers_the_one_that_gains_more_at_its_mean_is_split():
    frame = table()
    assert root_of(frame, frame.a * np.sign(frame.b))["split"]["feature"] == "b"


def test_a_second_output_can_choose_the_feature():
    frame = table()
    noise = np.random.default_rng(1).normal(size=ROWS)
    assert root_of(frame, np.column_stack([noise, frame.c**2]))["split"]["feature"] == "c"


def test_the_bootstrap_factor_needs_both_kinds_of_feature_and_follows_the_seed():
    frame, y = table(), np.random.default_rng(1).normal(size=ROWS)
    factors = [root_of(frame, y, seed=seed)["evidence"]["bootstrap_factor"] for seed in (0, 0, 1, 2, 3)]
    assert factors[0] == factors[1]
    assert 0.5 < min(factors) < max(factors) < 2
    assert root_of(frame.drop(columns="kind"), y)["evidence"]["bootstrap_factor"] == 1


@pytest.mark.parametrize(("share", "factor"), [(0.5, 2.5), (0.51, 2.6), (0.15, 0.7), (0.01, 0.5), (1.1, 5)])
def test_the_factor_is_the_first_from_one_to_reach_the_fair_share(share, factor):
    assert fair_factor(np.arange(5, 51) / 50, share) == factor


def test_synthetic_rows_reach_neither_the_tests_nor_the_leaf_sizes():
    frame, config = table(), Config(algorithm="guide", max_depth=1, gamma=0.0).resolved()
    y = np.where(frame.index < 300, frame.c**2, 50 * frame.a * frame.b)[:, None]
    schema = schema_for(frame, "regression", y)
    padded = replace(Sample.create(schema, encode(schema.features, frame), y, config), n_real=300)

    real, both = (
        grow_published(sample, config, lambda share: None) for sample in (padded.take(np.arange(300)), padded)
    )

    assert both.evidence["tests"] == real.evidence["tests"]
    assert both.evidence["bootstrap_factor"] == real.evidence["bootstrap_factor"]
    assert min(child.n_real for child in both.children) >= 50
