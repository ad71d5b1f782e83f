import json
from functools import cache

import numpy as np
import pytest
from scipy import stats

from tests.support.versions import KINDS, QUICK, as_probabilities, table, two_regimes, version_of
from treestill import ConfigError, Limits
from treestill._base.config import Config
from treestill._drift.evaluation import evaluate
from treestill._drift.histograms import Histograms, RowCounter, Tally, histograms_from_table, make_histograms
from treestill._drift.judging import DriftJudge, homogeneity, psi, share_p_values
from treestill._entry.distillation import run_distillation
from treestill._entry.result import sources_of
from treestill._entry.tree import frozen_of
from treestill._gate.gate import Gate, judge
from treestill._report.rows import Rows
from treestill._tables.schema import describe_features
from treestill._tree.frozen import FrozenTree

MODEL = as_probabilities(lambda frame: two_regimes(frame) - 2)
TOWNS = np.array([f"town {number}" for number in range(300)], object)


def awkward(count, seed):
    """Besides the model's features: ties, gaps, a rare flag, a constant, and a long tail of levels."""
    random, weights = np.random.default_rng(seed), 1 / np.arange(1, 301)
    return table(count, seed + 1).assign(
        visits=random.poisson(0.7, count).astype(float),
        income=np.where(random.random(count) < 0.03, np.nan, random.lognormal(10, 1, count)),
        flag=(random.random(count) < 0.01).astype(float),
        constant=1.0,
        town=random.choice(TOWNS, count, p=weights / weights.sum()),
    )


def columns_of(frame):
    return {name: cells.to_numpy(float if cells.dtype.kind == "f" else object) for name, cells in frame.items()}


@cache
def distilled():
    config = Config.parse(
        QUICK | {"classes": ["repaid", "default"], "leaf_features": ["b", "c"], "split_features": ["a"]}
    )
    return run_distillation(MODEL, awkward(1500, 0), None, config, Limits(), lambda *_: None, with_histograms=True)


def counter_for(reference=None):
    """With a `reference`, it stands for the table that the version was made from."""
    result = distilled()
    tree, sources = frozen_of(result.tree), sources_of(result)
    histograms, proxy = sources.histograms, sources.prepared.attributor
    if reference is not None:
        columns, fitted = columns_of(reference), np.arange(len(reference)) % 5 > 0
        features, _ = describe_features({name: cells[fitted] for name, cells in columns.items()}, ["town"])
        tree = FrozenTree(tree.document | {"features": features})
        rows = Rows(columns, {}, MODEL(reference).to_numpy(), np.arange(len(reference)))
        histograms = make_histograms(tree, result.signature, proxy, rows, fitted)
    return RowCounter(Histograms.from_bytes(histograms.to_bytes()), tree, None, proxy)


def drift_of(frame, counter=None, *, outputs=None, decision=None):
    counter = counter or counter_for()
    tally = counter.count(columns_of(frame), MODEL(frame).to_numpy() if outputs is None else outputs)
    return DriftJudge(counter.histograms, counter.tree, distilled().fidelity, {}, decision).drift(tally)


def drifted_features(drift):
    return [entry["feature"] for entry in drift["features"] if entry["drifted"]]


def test_the_statistics_are_scipys():
    random = np.random.default_rng(0)
    for bins, rows in [(2, 200), (5, 1000), (11, 200_000)]:
        before, after = (random.multinomial(count, random.dirichlet([40] * bins)) for count in (3000, rows))
        expected = stats.chi2_contingency([before, after], correction=False).pvalue
        assert homogeneity(before, after) == pytest.approx(expected)
        assert psi(before, after) == pytest.approx(stats.entropy(before, after) + stats.entropy(after, before))
    for old, old_rows, new, new_rows in [(0, 7000, 6, 200), (40, 500, 1, 200), (3, 300, 900, 200_000), (0, 9, 0, 9)]:
        counts = [[old, old_rows - old], [new, new_rows - new]]
        tails = [stats.fisher_exact(counts, side).pvalue for side in ("less", "greater")]
        assert share_p_values(old, old_rows, new, new_rows) == pytest.approx(min(1, 2 * min(tails)))


@pytest.mark.parametrize(("reference_rows", "rows"), [(150, 200), (5000, 200), (150, 200_000), (5000, 200_000)])
def test_rows_like_the_reference_seldom_raise_an_alarm(reference_rows, rows):
    """Each check has a reference of its own, since that is a sample too."""
    checks = 30 if rows == 200 else 3
    large = awkward(rows, 999) if rows > 200 else None
    alarms = [
        drift_of(
            awkward(rows, 7 * seed + 3) if large is None else large, counter_for(awkward(reference_rows, 7 * seed))
        )
        for seed in range(1, checks + 1)
    ]
    assert sum(drift["drifted"] for drift in alarms) < 0.05 * checks


@pytest.mark.parametrize(
    ("feature", "change"),
    [
        ("income", lambda rows: rows["income"] * 0.5),
        ("visits", lambda rows: rows["visits"] + 1),
        ("constant", lambda rows: 2.0),
        ("flag", lambda rows: (rows.index % 5 == 0).astype(float)),
        ("visits", lambda rows: rows["visits"].mask(rows.index % 20 == 0)),
        ("income", lambda rows: rows["income"].mask(rows.index % 12 == 0, 1e9)),
        ("town", lambda rows: rows["town"].mask(rows.index % 4 == 0, "new town")),
    ],
)
def test_two_hundred_rows_show_the_feature_that_changed_and_no_other(feature, change):
    drift = drift_of(awkward(200, 5).assign(**{feature: change}))
    assert (drift["drifted"], drifted_features(drift)) == (True, [feature])
    assert feature in drift["summary"]


def test_drifted_features_come_first_and_among_them_those_that_the_black_box_relies_on():
    drift = drift_of(awkward(2000, 5).assign(visits=9.0, b=lambda rows: rows["b"] / 2))
    relied_on, ignored = drift["features"][:2]
    assert (relied_on["feature"], ignored["feature"], drift["features_drifted"]) == ("b", "visits", 2)
    assert relied_on["psi"] < ignored["psi"]
    assert [drift[part]["drifted"] for part in ("output", "decisions", "reasons")] == [True] * 3


def test_a_black_box_that_answers_otherwise_shows_in_the_answers_alone():
    rows = awkward(2000, 5)
    drift = drift_of(rows, outputs=MODEL(rows).to_numpy()[:, ::-1])
    assert (drifted_features(drift), drift["agreement"]["drifted"], drift["output"]["drifted"]) == ([], True, True)


def test_one_class_is_compared_with_its_like():
    rows = awkward(5000, 5)
    declined = rows[MODEL(rows)["default"] > 0.5]
    assert "Every row is 'default'" in drift_of(declined)["warnings"][0]
    assert not drift_of(declined, decision=1)["drifted"]
    assert drifted_features(drift_of(declined.assign(visits=9.0), decision=1)) == ["visits"]


def test_rows_without_an_answer_count_for_their_features():
    drift = drift_of(awkward(300, 5).assign(visits=9.0), outputs=np.full((300, 2), np.nan))
    assert (drifted_features(drift), drift["output"], drift["agreement"]) == (["visits"], None, None)
    assert "black box" in drift["unavailable"]["reasons"]


def test_the_histograms_hold_no_cell_of_a_continuous_column_beyond_the_trees_range():
    histograms, table_cells = counter_for().histograms, set(awkward(1500, 0)["income"])
    edges = histograms.features[distilled().tree.feature_names.index("income")].edges
    assert len(edges) == 9
    assert table_cells.isdisjoint(edges)


@pytest.mark.parametrize("kind", KINDS)
def test_an_evaluation_of_drifted_rows_is_not_good(kind):
    """These versions get their histograms as an older one does, and their reasons from the tree."""
    model, config = KINDS[kind]
    frame = table(600).assign(unused=lambda rows: rows.index % 7)
    version = version_of(model, frame, proxy_rows=0, **config)
    histograms = histograms_from_table(version, None, frame, Limits(), had_evaluation=False)
    counter = RowCounter(histograms, version.tree, version.report["tolerance"], None)
    alike, shifted = (
        evaluate(
            version, table(400, 8).assign(unused=lambda rows, by=by: rows.index % 7 + by), Limits(), counter=counter
        )
        for by in (0, 3)
    )
    json.dumps(shifted, allow_nan=False)
    assert (alike["drift"]["drifted"], drifted_features(shifted["drift"])) == (False, ["unused"])
    assert alike["drift"]["agreement"]["share"] == pytest.approx(
        alike["metrics"].get("agreement") or alike["metrics"]["within_tolerance"]
    )
    assert shifted["verdict"]["grade"] != "good"
    assert "unused (PSI" in shifted["verdict"]["summary"]


def test_a_gate_reads_drift_and_never_passes_without_rows():
    report, counter = distilled().fidelity, counter_for()
    metrics = {"drift.drifted": 0, "drift.features.*.psi": 0.25, "drift.features.b.psi": 0.25}
    gate = Gate.parse({"checks": [{"metric": metric, "max": most} for metric, most in metrics.items()]})
    nothing = DriftJudge(counter.histograms, counter.tree, report, {}).drift(Tally.total([]))

    def statuses(**given):
        return [check["status"] for check in judge(gate, report, **given)["checks"]]

    assert statuses(drift=drift_of(awkward(2000, 5))) == ["passed"] * 3
    assert statuses(drift=drift_of(awkward(2000, 5).assign(visits=9.0))) == ["failed", "failed", "passed"]
    assert statuses() == statuses(drift=nothing) == ["failed"] * 3
    with pytest.raises(ConfigError, match="Did you mean 'psi'"):
        Gate.parse({"checks": [{"metric": "drift.output.psii", "max": 1}]})


def test_rare_levels_show_a_change_among_them_and_no_psi_by_chance():
    def town(frame):
        return next(entry for entry in drift_of(frame, counter)["features"] if entry["feature"] == "town")

    def even(count, seed, levels=300):
        return awkward(count, seed).assign(town=np.random.default_rng(seed).choice(TOWNS[:levels], count))

    counter = counter_for(even(3000, 1))
    assert [town(even(3000, 2, levels))["drifted"] for levels in (300, 150)] == [False, True]
    assert town(even(200, 3))["psi"] < 0.05


def test_a_column_that_is_mostly_zero_shows_a_change_in_its_other_values():
    def arrears(seed, least):
        random = np.random.default_rng(seed)
        return awkward(3000, seed).assign(visits=(random.random(3000) < 0.09) * random.uniform(least, 5000, 3000))

    counter = counter_for(arrears(1, 50))
    assert [drifted_features(drift_of(arrears(2, least), counter)) for least in (50, 4000)] == [[], ["visits"]]
