"""Attributions against exact Shapley values, which small models allow by enumeration."""

import json
import math
import pickle
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support import samples
from tests.support.versions import KINDS, QUICK, as_probabilities, table, two_regimes
from treestill import ConfigError, DataError, ModelError, distill
from treestill._attribute.proxy.bins import bin_columns
from treestill._attribute.stored import dump_attributor, dump_background, load_attributor, load_background
from treestill._entry.result import sources_of
from treestill._tables.groups import group_features

CASES = Path(__file__).parents[1] / "data" / "cases"
REFERENCE, NEW = table(400), table(12, seed=9)


def exact_shapley(function, row, background):
    """Return (features, outputs), from the mean over the background of every coalition."""
    names = list(background)

    @cache
    def worth(kept):
        return np.asarray(function(background.assign(**{name: row[name] for name in kept}))).mean(axis=0)

    def value(name):
        others = [other for other in names if other != name]
        coalitions = (frozenset(kept) for size in range(len(names)) for kept in combinations(others, size))
        return sum(
            (worth(kept | {name}) - worth(kept)) / len(names) / math.comb(len(others), len(kept)) for kept in coalitions
        )

    return np.array([np.ravel(value(name)) for name in names])


def figures(explanations, key, names=tuple(REFERENCE)):
    named = ({entry["feature"]: entry[key] for entry in one["attributions"]["effects"]} for one in explanations)
    return np.array([[own[name] for name in names] for own in named])


def total(explanation):
    attributions = explanation["attributions"]
    return np.sum([attributions["baseline"], *(entry["effect"] for entry in attributions["effects"])], axis=0)


@cache
def distilled(kind, **config):
    return distill(KINDS[kind][0], REFERENCE, **QUICK | KINDS[kind][1] | {"proxy_rows": 12_000} | config)


@cache
def loans():
    return distill(samples.loan_model(), samples.loan_table(), **QUICK)


@pytest.mark.parametrize("kind", KINDS)
def test_effects_are_the_exact_shapley_values_within_their_errors(kind):
    truth = np.array([exact_shapley(KINDS[kind][0], row, REFERENCE) for row in NEW.to_dict("records")])
    errors = {}
    for calls in (0, 2000):
        made = distilled(kind).explain(NEW, calls=calls)
        effects = figures(made, "effect")
        errors[calls] = (((effects - truth) ** 2).sum(axis=(0, 1)) / (truth**2).sum(axis=(0, 1))).max()
        assert np.mean(np.abs(effects - truth) <= 1.96 * figures(made, "error") + 1e-9) >= 0.8
        for explanation in made:
            assert total(explanation) == pytest.approx(explanation["black_box"]["output"], abs=1e-9)
            assert calls * 0.9 <= explanation["attributions"]["calls"] <= calls
    assert errors[2000] < min(errors[0], 0.002)
    assert errors[0] < 0.05


def test_the_proxys_tables_are_its_own_exact_shapley_values():
    proxy = sources_of(distilled("multiclass")).prepared.attributor.proxy

    def binned(frame):
        return bin_columns(proxy.bins, {name: frame[name].to_numpy() for name in frame})

    for row, found in zip(NEW.head(3).to_dict("records"), proxy.shapley(binned(NEW)), strict=False):
        np.testing.assert_allclose(
            found, exact_shapley(lambda rows: proxy.predict(binned(rows)), row, REFERENCE), atol=1e-5
        )


def test_the_scale_and_the_background_can_be_chosen():
    result, model = distilled("binary", attribution_scale="log_odds", against="repaid"), KINDS["binary"][0]
    repaid = REFERENCE[model(REFERENCE)["default"] <= 0.5]
    [explanation] = result.explain(NEW.head(1), calls=2000, reasons_for="default")
    truth = exact_shapley(lambda rows: np.log(model(rows) / (1 - model(rows))), NEW.iloc[0], repaid)
    np.testing.assert_allclose(figures([explanation], "effect")[0], truth, atol=0.05)
    assert result.fidelity["attributions"]["background_rows"] == len(repaid)
    assert "multiplies the odds of 'default'" in explanation["reasons"][-1]
    assert "compared with the average 'repaid' row" in explanation["reasons"][-1]


def test_a_row_gets_the_same_answer_alone_in_a_batch_and_after_storage():
    result, rows = loans(), [*samples.loan_rows(300), samples.ROW | {"income": None, "home": "boat"}]
    for calls in (0, 40):
        batch = result.explain(rows, calls=calls)
        assert [result.explain([rows[index]], calls=calls)[0] for index in (0, 299, 300)] == [batch[0], *batch[299:]]
    copy = pickle.loads(pickle.dumps(result))
    prepared = sources_of(copy).prepared
    vars(prepared)["attributor"] = load_attributor(dump_attributor(prepared.attributor))
    vars(prepared)["background"] = load_background(dump_background(prepared.background))
    assert copy.explain(rows[:5], calls=40) == batch[:5]


def test_the_budget_is_the_smallest_that_meets_the_target():
    additive = distill(lambda rows: rows["a"] + 2 * (rows["kind"] == "x"), REFERENCE, **QUICK)
    assert additive.config["attribution_calls"] == additive.fidelity["attributions"]["calls"] == 0
    [explanation] = additive.explain(NEW.head(1))
    assert set(explanation["reason_features"]) == {"a", "kind"}
    assert (figures([explanation], "effect", "bc") == 0).all()

    report = distilled("binary").fidelity["attributions"]
    assert report["error"] < 0.003 <= report["error_without_calls"]
    assert 0 < distilled("binary").explain(NEW.head(1))[0]["attributions"]["calls"] <= report["calls"]


def test_an_effect_that_no_reference_row_showed_is_found_and_not_denied():
    def model(rows):
        return two_regimes(rows, slope_of_c=0) + 50 * (rows["c"] > 5)

    result, row = distill(model, REFERENCE, **QUICK), {"a": 0.5, "b": 0.5, "c": 9, "kind": "x"}
    for calls in (0, 200):
        leading = result.explain([row], calls=calls)[0]["attributions"]["effects"][0]
        assert leading["feature"] == "c"
        assert abs(leading["effect"][0] - 50) <= 1.96 * leading["error"][0] + 0.5


def test_a_budget_that_fails_gives_no_lesser_answer():
    broken = []

    def model(rows):
        if broken and len(rows) > 2:
            raise RuntimeError("Out of order")
        return as_probabilities(two_regimes)(rows)

    result = distill(model, REFERENCE, **QUICK)
    corrected = result.explain(NEW.head(2), calls=500)
    broken.append(True)
    with pytest.raises(ModelError, match="Out of order"):
        result.explain(NEW.head(2), calls=500)
    unasked = pickle.loads(pickle.dumps(result)).explain(NEW.head(2))
    assert [(one["black_box"], one["attributions"]["calls"]) for one in unasked] == [(None, 0)] * 2
    assert figures(unasked, "error").sum() > figures(corrected, "error").sum()


def with_strange_branches(rows):
    """A gap, a new level and a wild number each do what nothing in the reference rows would suggest."""
    filled = rows.assign(a=rows["a"].fillna(-1), b=rows["b"].fillna(1))
    return two_regimes(filled) + 2 * rows["b"].isna() * rows["c"] - (rows["kind"] == "new") * (1 + filled["b"])


STRANGE = {
    "gap": NEW.assign(a=np.nan),
    "rare gap": NEW.assign(b=np.nan),
    "level": NEW.assign(kind="new"),
    "wild": NEW.assign(c=[3, 50, -400] * 4),
}


@cache
def strange():
    reference = REFERENCE.assign(b=REFERENCE["b"].mask(REFERENCE.index == 0))
    return reference, distill(with_strange_branches, reference, **QUICK | {"attribution_calls": 0})


@pytest.mark.parametrize("kind", STRANGE)
def test_an_unfamiliar_row_gets_calls_or_else_honest_margins_and_a_review(kind):
    (reference, result), rows = strange(), STRANGE[kind]
    truth = np.array([exact_shapley(with_strange_branches, row, reference) for row in rows.to_dict("records")])
    asked, unasked = result.explain(rows, calls=0), result.explain(rows, black_box=False)
    for made in (asked, unasked):
        assert np.mean(np.abs(figures(made, "effect") - truth) <= 1.96 * figures(made, "error")) >= 0.85
    assert np.square(figures(asked, "effect") - truth).sum() < 0.003 * np.square(truth).sum()
    assert all(one["attributions"]["calls"] and not one["needs_review"] for one in asked)
    assert all(one["review_causes"] == ["unfamiliar"] for one in unasked)
    assert not any(code["certain"] for one in unasked for code in one["reason_codes"])
    assert not any(one["attributions"]["calls"] for one in result.explain(NEW.head(4)))


def test_a_sentence_speaks_in_points_and_says_how_the_value_stands():
    [explanation] = loans().explain([samples.ROW | {"debt": 0.9}], calls=2000)
    [entry] = (entry for entry in explanation["attributions"]["effects"] if entry["feature"] == "debt")
    sentence = explanation["reasons"][explanation["reason_features"].index("debt")]
    assert entry["standing"] == "high"
    assert entry["median"] == pytest.approx(samples.loan_table()["debt"].median(), abs=0.01)
    start = f"debt is 0.9 (high: the median is {entry['median']}), which raises the probability of 'default' by "
    assert sentence.startswith(f"{start}{100 * entry['effect'][1]:.3g} points")
    assert sentence.endswith("compared with the average reference row.")


def test_a_tree_that_differs_is_warned_of_and_productions_class_is_argued_for():
    result = distill(samples.loan_model(), samples.loan_table(), **QUICK | {"algorithm": "cart", "max_leaves": 1})
    row = samples.ROW | {"debt": 0.9}
    [checked] = result.explain([row])
    assert (checked["agrees"], checked["reasons_for"]) == (False, "default")
    assert checked["reasons"][0].startswith("The tree disagrees") and checked["reasons"][0] in checked["warnings"]
    assert checked["reason_codes"][0]["code"] == checked["reason_features"][0] == "age"
    [logged] = result.explain([row], black_box=False, production_scores=[0.9])
    assert (logged["surrogate"]["label"], logged["reasons_for"], logged["reason_features"][0]) == (
        "repaid",
        "default",
        "age",
    )
    assert any("disagrees with production" in warning for warning in logged["warnings"])
    assert any("more likely says 'default'" in text for text in result.explain([row], black_box=False)[0]["warnings"])


def from_case(name):
    case = json.loads((CASES / name / "case.json").read_text())
    result = distill(CASES / name / "model.onnx", CASES / name / "data.csv", **QUICK | {"proxy_rows": 10_000})
    return result, result.explain([case["instance"]])[0]


def test_a_one_hot_set_is_one_reason():
    result, explanation = from_case("one-hot-net")
    assert result.config["feature_groups"] == {"plan": ["plan_basic", "plan_plus", "plan_pro", "plan_team"]}
    effects = {
        entry["feature"]: (entry["value"], entry["effect"][-1]) for entry in explanation["attributions"]["effects"]
    }
    assert effects["plan"] == ("plus", pytest.approx(0.118, abs=0.005))  # By enumeration.
    assert any(reason.startswith("plan is 'plus'") for reason in explanation["reasons"])


def test_a_risk_that_never_reaches_the_cutoff_is_still_explained():
    explanation = from_case("rare")[1]
    assert (explanation["black_box"]["label"], explanation["reasons_for"]) == (0, 1)
    assert set(explanation["reason_features"][:2]) == {"tries", "distance"}


def test_no_made_up_row_has_two_levels_of_a_set_on():
    frame, most, stages = pd.get_dummies(REFERENCE, columns=["kind"]), [], []

    def model(rows):
        if stages[-1] != "measuring fidelity":  # The report's check of the tree's own reasons moves lone columns.
            most.append(rows.filter(like="kind_").sum(axis=1).unique().tolist())
        return rows["a"] * rows["kind_x"]

    result = distill(model, frame, progress=lambda _, stage: stages.append(stage), **QUICK | {"synthetic_rows": 500})
    result.explain(frame.head(2), calls=50, counterfactuals={"target": {"min": 0.1}, "mutable": {"kind": {}}})
    assert {count for counts in most for count in counts} == {1}


@pytest.mark.parametrize(
    ("names", "drop_first", "found"),
    [
        (["kind_x", "kind_y", "kind_z"], False, {"kind": ["x", "y", "z"]}),
        (["cat__job_type_a_b", "cat__job_type_a_c", "cat__job_type_d"], False, {"cat__job_type": ["a_b", "a_c", "d"]}),
        (["C(k)[T.y]", "C(k)[T.z]"], True, {"C(k)": ["y", "z"]}),
        (["x1", "x2", "x3"], False, {"x1 / x2 / x3": ["x1", "x2", "x3"]}),
        (["x1", "x2"], True, {}),
    ],
)
def test_one_hot_sets_are_found_and_other_flags_are_left(names, drop_first, found):
    dummies = pd.get_dummies(REFERENCE["kind"], drop_first=drop_first, dtype=float).set_axis(names, axis=1)
    frame = pd.concat([REFERENCE[["a"]], dummies], axis=1).assign(
        has_car=1.0 * (REFERENCE["b"] > 0), has_boat=1.0 * (REFERENCE["c"] > 0)
    )
    groups = group_features({name: frame[name].to_numpy() for name in frame}, None)
    assert {group["name"]: group["levels"] for group in groups if "levels" in group} == found


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"against": "approved"}, "no class 'approved'"),
        ({"feature_groups": {"g": ["a", "nope"]}}, "'nope', which is not a feature"),
        ({"feature_groups": {"g": ["a"], "h": ["a", "b"]}}, "'a' twice"),
        ({"feature_groups": {"c": ["a", "b"]}}, "no other column has"),
        ({"attribution_calls": 10**6}, "attribution_calls"),
    ],
)
def test_a_bad_config_names_its_cause(config, words):
    with pytest.raises(ConfigError, match=words):
        distill(KINDS["binary"][0], REFERENCE, **QUICK | config)


@pytest.mark.parametrize("asked", [{"calls": -1}, {"calls": 10**6}, {"calls": 1.5}, {"reasons_for": "approved"}])
def test_a_bad_request_is_refused(asked):
    with pytest.raises(DataError, match=r"calls must be|'approved'"):
        loans().explain([samples.ROW], **asked)


@pytest.mark.parametrize("rows", [1, 3, 20])
def test_a_tiny_table_with_gaps_and_free_text_is_explained(rows):
    frame = REFERENCE.head(rows).assign(blank=np.nan, note=[f"note {index}" for index in range(rows)])
    result = distill(lambda rows: rows["a"] * rows["b"] + rows["note"].str.len(), frame, **QUICK)
    [explanation] = result.explain([{"a": 2, "b": 1, "c": None, "kind": None, "blank": 1, "note": "new"}], calls=100)
    assert total(explanation) == pytest.approx([5])
    json.dumps(explanation, allow_nan=False)
