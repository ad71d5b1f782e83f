import json

import numpy as np
import pytest
from sklearn.metrics import r2_score

from tests.support.samples import loan_model, loan_table
from tests.support.versions import KINDS, curved, table, two_regimes, version_of
from treestill import DataError, Limits
from treestill._drift.evaluation import evaluate


def test_new_rows_like_the_old_show_no_shift():
    version, unseen = version_of(curved, max_leaves=2), table(3000, seed=8)
    evaluation = evaluate(version, unseen, Limits())
    assert evaluation["metrics"]["r2"] == pytest.approx(r2_score(curved(unseen), version.tree.predict(unseen)))
    assert evaluation["verdict"]["grade"] == "good"
    assert evaluation["interval_coverage"] == pytest.approx(0.9, abs=0.04)
    assert max(evaluation["leaf_shift"], evaluation["leaf_psi"]) < 0.03


def test_a_shifted_population_shows_in_the_leaf_shares():
    unseen = table(seed=8).query("a > 0.1")
    evaluation = evaluate(version_of(two_regimes, max_leaves=2), unseen, Limits())
    emptied, filled = evaluation["leaves"]
    assert (emptied["share"], filled["share"], emptied["metrics"]["r2"]) == (0, 1, None)
    assert evaluation["leaf_shift"] == pytest.approx(emptied["reference_share"]) == pytest.approx(filled["shift"])
    assert any("unlike the reference rows" in finding for finding in evaluation["verdict"]["findings"])


def test_rows_far_from_the_reference_rows_get_a_poor_verdict():
    evaluation = evaluate(version_of(two_regimes), table(seed=8).assign(b=lambda rows: 10 * rows["b"]), Limits())
    assert evaluation["verdict"]["grade"] == "poor"
    assert evaluation["interval_coverage"] < 0.3


def test_new_rows_need_neither_the_target_nor_the_groups():
    frame = loan_table().assign(outcome=np.tile(["repaid", "default"], 300))
    version = version_of(loan_model(), frame, target="outcome", group_by="region")
    with version.black_box:
        full = evaluate(version, frame, Limits())
        bare = evaluate(version, frame.drop(columns=["outcome", "region"]), Limits())
        with pytest.raises(DataError, match="income"):
            evaluate(version, frame.drop(columns="income"), Limits())
    assert (full["accuracy"]["n"], len(full["groups"])) == (600, 1)
    assert (bare["metrics"], bare["accuracy"], bare["groups"]) == (full["metrics"], None, [])
    assert "outcome" in bare["unavailable"]["accuracy"]
    assert any("region" in warning for warning in bare["warnings"])


@pytest.mark.parametrize("kind", KINDS)
def test_one_new_row_gives_finite_figures_and_no_verdict_to_rely_on(kind):
    model, config = KINDS[kind]
    evaluation = evaluate(version_of(model, holdout=0, **config), table(1, seed=8), Limits())
    json.dumps(evaluation, allow_nan=False)
    assert not evaluation["verdict"]["reliable"]
    assert evaluation["interval_coverage"] is None
    assert "interval_coverage" in evaluation["unavailable"]
