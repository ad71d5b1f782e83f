"""The figures against scikit-learn's, and the bootstrap against SciPy's."""

import numpy as np
import pytest
from scipy.stats import binomtest, bootstrap, ks_2samp, quantile_test
from sklearn import metrics as reference

from tests.support.versions import CLASSES, KINDS, curved, quickly, table, two_regimes

UNSEEN = table(700, seed=3)


def measured(kind, **config):
    model, needed = KINDS[kind]
    result = quickly(model, evaluation=UNSEEN, **needed | config)
    return result.fidelity, np.asarray(model(UNSEEN)).reshape(len(UNSEEN), -1), result.tree.predict(UNSEEN)


@pytest.mark.parametrize("kind", KINDS)
def test_errors_equal_scikit_learn(kind):
    report, truth, guess = measured(kind)
    pooling = "variance_weighted" if kind in ("binary", "multiclass") else "uniform_average"
    r2, worst = reference.r2_score(truth, guess, multioutput=pooling), np.abs(truth - guess).max(axis=1)
    expected = {
        "n": 700,
        "r2": r2,
        "nrmse": np.sqrt(1 - r2),
        "rmse": np.sqrt(reference.mean_squared_error(truth, guess)),
        "mae": reference.mean_absolute_error(truth, guess),
        "p95_error": np.percentile(worst, 95),
        "max_error": worst.max(),
    }
    holdout = report["holdout"]
    assert {name: holdout[name] for name in expected} == pytest.approx(expected)
    assert set(expected) - {"n"} <= set(holdout["intervals"])
    assert all(low <= holdout[name] <= high for name, (low, high) in holdout["intervals"].items() if name in expected)


@pytest.mark.parametrize(("kind", "cutoff"), [("binary", 0.5), ("binary", 0.2), ("multiclass", 0.5)])
def test_label_figures_equal_scikit_learn_and_use_the_cutoff(kind, cutoff):
    report, truth, guess = measured(kind, cutoff=cutoff)
    if kind == "binary":
        true, chosen, near = truth[:, 1] > cutoff, guess[:, 1] > cutoff, np.abs(truth[:, 1] - cutoff) <= 0.1
    else:
        true, chosen, near = truth.argmax(axis=1), guess.argmax(axis=1), np.diff(np.sort(truth))[:, -1] <= 0.2
    holdout = report["holdout"]
    assert holdout["agreement"] == pytest.approx(reference.accuracy_score(true, chosen))
    assert holdout["macro_f1"] == pytest.approx(reference.f1_score(true, chosen, average="macro"))
    assert holdout["confusion"] == reference.confusion_matrix(true, chosen).tolist()
    assert holdout["near_cutoff"]["n"] == near.sum()
    assert holdout["near_cutoff"]["agreement"] == pytest.approx((true == chosen)[near].mean())


def test_each_of_several_outputs_is_measured_in_its_own_units():
    report, truth, guess = measured("multi_output")
    by_output = report["holdout"]["by_output"]
    assert [entry["r2"] for entry in by_output] == pytest.approx(
        reference.r2_score(truth, guess, multioutput="raw_values")
    )
    assert report["tolerance"] == pytest.approx(KINDS["multi_output"][0](table()).std(ddof=0).to_numpy() / 4)
    assert report["holdout"]["within_tolerance"] == (np.abs(truth - guess) <= report["tolerance"]).all(axis=1).mean()


@pytest.mark.parametrize("rows", [300, 3000])
@pytest.mark.parametrize(
    ("name", "statistic"),
    [
        ("r2", lambda truth, error, axis: 1 - (error**2).mean(axis) / truth.var(axis)),
        ("mae", lambda truth, error, axis: error.mean(axis)),
        ("max_error", lambda truth, error, axis: error.max(axis)),
    ],
)
def test_intervals_match_a_plain_bootstrap_of_the_rows(rows, name, statistic):
    unseen = table(rows, seed=4).sort_values("a")
    result = quickly(curved, evaluation=unseen)
    truth = np.asarray(curved(unseen))
    error = np.abs(result.tree.predict(unseen)[:, 0] - truth)
    plain = bootstrap((truth, error), statistic, paired=True, method="percentile", n_resamples=1000, rng=0)
    low, high = plain.confidence_interval
    assert result.fidelity["holdout"]["intervals"][name] == pytest.approx([low, high], abs=0.2 * (high - low))


def test_the_interval_of_the_95th_percentile_is_the_exact_one():
    report, truth, guess = measured("regression")
    exact = quantile_test(np.abs(truth - guess)[:, 0], p=0.95).confidence_interval()
    assert report["holdout"]["intervals"]["p95_error"] == pytest.approx(list(exact))


def test_a_few_rows_that_all_agree_do_not_prove_that_every_row_would():
    held_out = quickly(two_regimes, evaluation=table(40, seed=4), tolerance=100.0).fidelity["holdout"]
    assert held_out["within_tolerance"] == 1
    assert held_out["intervals"]["within_tolerance"] == pytest.approx(list(binomtest(40, 40).proportion_ci()))


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_change_no_relative_figure(scale):
    plain, scaled = (quickly(lambda frame, k=k: k * (curved(frame) + 100)).fidelity for k in (1, scale))
    for name in ("r2", "nrmse", "within_tolerance"):
        assert scaled["holdout"][name] == pytest.approx(plain["holdout"][name])
    assert scaled["reasons"]["leading"]["confirmed"] == plain["reasons"]["leading"]["confirmed"]


def test_accuracy_against_the_truth_equals_scikit_learn():
    model, config = KINDS["binary"]

    def with_outcome(frame):
        happened = np.random.default_rng(1).random(len(frame)) < model(frame)["default"]
        return frame.assign(outcome=np.where(happened, "Default", "repaid"))

    unseen = with_outcome(UNSEEN)
    unseen.loc[:9, "outcome"] = None
    result = quickly(model, with_outcome(table()), evaluation=unseen, target="outcome", **config)
    known = unseen[10:]
    truth, accuracy = known["outcome"] == "Default", result.fidelity["accuracy"]
    assert accuracy["n"] == 690
    for who, chance in (("black_box", model(known)["default"]), ("surrogate", result.tree.predict(known)[:, 1])):
        assert {key: accuracy[who][key] for key in ("accuracy", "macro_f1", "brier", "auc", "ks")} == pytest.approx(
            {
                "accuracy": reference.accuracy_score(truth, chance > 0.5),
                "macro_f1": reference.f1_score(truth, chance > 0.5, average="macro"),
                "brier": reference.brier_score_loss(truth, chance),
                "auc": reference.roc_auc_score(truth, chance),
                "ks": ks_2samp(chance[truth.to_numpy()], chance[~truth.to_numpy()]).statistic,
            }
        )


def test_a_regressor_is_scored_against_its_target():
    frame, unseen = (rows.assign(y=curved(rows) + rows["a"]) for rows in (table(), UNSEEN))
    accuracy = quickly(curved, frame, evaluation=unseen, target="y").fidelity["accuracy"]
    assert accuracy["black_box"]["r2"] == pytest.approx(reference.r2_score(unseen["y"], curved(unseen)))


def test_a_target_in_other_codes_than_the_classes_is_not_guessed_at():
    result = quickly(KINDS["binary"][0], table().assign(y=1), target="y", classes=CLASSES)
    assert result.fidelity["accuracy"] is None
    assert "not among the model's classes" in result.fidelity["unavailable"]["accuracy"]
    assert any("Accuracy is not reported" in warning for warning in result.warnings)
