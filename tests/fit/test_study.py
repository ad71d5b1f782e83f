"""A short, seeded slice of the published study, and the measures that it reports."""

import itertools

import numpy as np
import pandas as pd
import pytest

from benchmarks.study.experiment import PUBLISHED, repeat
from treestill import ModelTreeRegressor, rand_index


@pytest.mark.parametrize(("scenario", "black_box"), [("smooth", "lm"), ("categorical", "GAM"), ("mixed", "lm")])
def test_twenty_runs_come_near_the_published_hundred(scenario, black_box):
    block = PUBLISHED[(PUBLISHED.scenario == scenario) & (PUBLISHED.black_box == black_box) & PUBLISHED.rand.notna()]
    assert len(block) == 4
    for published, ours in repeat(block, runs=20):
        assert ours.leaves.mean() == pytest.approx(published.leaves, abs=0.6 + 2 * ours.leaves.sem())
        assert ours.test_r2.mean() == pytest.approx(published.test_r2, abs=0.003)
        assert ours.rand.mean() == pytest.approx(published.rand, abs=0.03)


def test_the_rand_index_is_the_share_of_pairs_treated_alike():
    one, other = np.random.default_rng(0).integers(0, 4, (2, 40))
    alike = [(one[i] == one[j]) == (other[i] == other[j]) for i, j in itertools.combinations(range(40), 2)]
    assert rand_index(one, other) == pytest.approx(np.mean(alike))


def test_the_measures_of_a_known_tree():
    frame = pd.DataFrame({"a": np.arange(400) % 2, "b": np.arange(400) // 2 % 2, "x": np.linspace(0, 1, 400)})
    y = frame.x * np.where(frame.a, 10 + frame.b, 1)
    measures = ModelTreeRegressor("slim", leaf_features=["x"], gamma=0.0).fit(frame, y).measures_
    assert (measures["leaves"], measures["split_features"], measures["effective_df"]) == (3, ["a", "b"], 6)
    assert measures["split_shares"] == pytest.approx({"a": 2 / 3, "b": 1 / 3})
