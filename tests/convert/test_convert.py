"""Each export is run as a distillation would run it, and compared with the library's own answers to a data frame."""

import hashlib
import json
import pickle
import sys

import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from tests.blackbox.models import answers
from tests.support.samples import QUICK
from treestill import ConfigError, ModelError, convert, distill
from treestill._convert import from_lightgbm
from treestill._convert.from_xgboost import read_xgboost

RANDOM, N = np.random.default_rng(0), 400
FRAME = pd.DataFrame(
    {
        "age": RANDOM.uniform(18, 80, N).round(1),
        "net worth": np.where(RANDOM.random(N) < 0.1, np.nan, RANDOM.normal(size=N).round(0)),
        "town": pd.Categorical(RANDOM.choice([*"abcdefghijk", None], N), categories=[*"kcabdefghij"]),
        "band": pd.Categorical(RANDOM.choice([30, 10, 20], N)),
    }
)
NUMBERS = FRAME[["age", "net worth"]]
PLAIN = FRAME.astype({"town": object, "band": int})
SCORE = FRAME.age / 40 + FRAME["net worth"].fillna(2) / 2 + FRAME.town.isin([*"adk"]) - (FRAME.band == 20)
COUNTS = RANDOM.poisson(np.exp(SCORE / 2)) + 1
TWO, THREE = np.where(SCORE > 1, "bad", "good"), np.digitize(SCORE, [0.7, 1.7])
LIGHT = {"n_estimators": 8, "verbose": -1, "n_jobs": 1, "min_data_per_group": 5, "min_child_samples": 5}
XG = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1, "enable_categorical": True}
CAT = {"iterations": 8, "depth": 3, "verbose": False, "allow_writing_files": False, "thread_count": 1}
FOREST = {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}


def assert_same(model, data, expected, *, source=None, **options):
    converted = convert(source or model, data, **options)
    outputs, signature, _ = answers(converted.onnx, data)
    np.testing.assert_allclose(outputs, np.reshape(expected, (len(outputs), -1)), rtol=2e-5, atol=2e-6)
    return signature


def own_answers(model, data):
    return model.predict_proba(data) if hasattr(model, "predict_proba") else model.predict(data)


def encoded(last, **options):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    texts = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    return make_pipeline(make_column_transformer((numbers, [*NUMBERS]), (texts, ["town"]), **options), last)


MODELS = {
    "lightgbm tweedie dart": (
        lightgbm.LGBMRegressor(objective="tweedie", boosting_type="dart", **LIGHT),
        FRAME,
        COUNTS,
    ),
    "lightgbm forest": (lightgbm.LGBMClassifier(sigmoid=0.7, **FOREST, **LIGHT), FRAME, TWO),
    "lightgbm classes": (lightgbm.LGBMClassifier(zero_as_missing=True, **LIGHT), FRAME, THREE),
    "lightgbm ordered": (lightgbm.LGBMRegressor(**LIGHT), FRAME.assign(town=FRAME.town.cat.as_ordered()), SCORE),
    "lightgbm large": (lightgbm.LGBMRegressor(**LIGHT), NUMBERS + 1e9, SCORE),
    "xgboost cox": (xgboost.XGBRegressor(objective="survival:cox", **XG), FRAME, COUNTS),
    "xgboost dart": (xgboost.XGBClassifier(booster="dart", rate_drop=0.5, **XG), FRAME, SCORE > 1),
    "xgboost forest": (xgboost.XGBRFClassifier(objective="multi:softmax", **XG), FRAME, THREE),
    "xgboost share": (xgboost.XGBRegressor(objective="reg:logistic", missing=0, **XG), NUMBERS, SCORE > 1),
    "xgboost accents": (xgboost.XGBRegressor(**XG), FRAME.assign(band=FRAME.band.map("Zürich {}".format)), SCORE),
    "xgboost sampled": (xgboost.XGBRegressor(objective="reg:tweedie", subsample=0.3, **XG), FRAME, COUNTS),
    "catboost poisson": (CatBoostRegressor(loss_function="Poisson", nan_mode="Max", **CAT), NUMBERS, COUNTS),
    "catboost binary": (CatBoostClassifier(grow_policy="Depthwise", **CAT), NUMBERS, TWO),
    "catboost classes": (CatBoostClassifier(**CAT), NUMBERS, THREE),
    "sparse pipeline": (encoded(xgboost.XGBClassifier(**XG), sparse_threshold=1), PLAIN, SCORE > 1),
    "lightgbm pipeline": (encoded(lightgbm.LGBMClassifier(**LIGHT)), PLAIN, TWO),
    "forest pipeline": (encoded(RandomForestClassifier(5, max_depth=4, random_state=0)), PLAIN, TWO),
    "histograms": (HistGradientBoostingRegressor(loss="poisson", max_iter=3), NUMBERS, COUNTS),
    "discriminant": (LinearDiscriminantAnalysis(), NUMBERS.fillna(0), TWO),
    "poisson": (make_pipeline(StandardScaler(), PoissonRegressor()), NUMBERS.fillna(0), COUNTS),
}


@pytest.mark.parametrize("name", MODELS)
def test_an_export_gives_the_librarys_answers_by_name(name):
    model, data, target = MODELS[name]
    signature = assert_same(model.fit(data, target), data[data.columns[::-1]], own_answers(model, data))
    assert signature.column_order == "names"
    assert signature.classes == (sorted(set(target)) if hasattr(model, "predict_proba") else None)


@pytest.mark.parametrize(
    "model",
    [
        lightgbm.LGBMClassifier(objective="multiclassova", **LIGHT),
        CatBoostClassifier(loss_function="MultiClassOneVsAll", **CAT),
    ],
)
def test_one_against_all_keeps_each_classes_own_sigmoid(model):
    exported = convert(model.fit(NUMBERS, THREE), NUMBERS).onnx
    outputs, _, _ = answers(exported, NUMBERS, outputs=["probabilities"], reading="values")
    np.testing.assert_allclose(outputs, model.predict_proba(NUMBERS), atol=1e-6)


def test_a_classifier_without_probabilities_is_checked_by_its_labels():
    rows = NUMBERS.fillna(0)
    assert convert(LinearSVC().fit(rows, TWO), rows).conversion.largest_gap == 0


@pytest.mark.parametrize("file", ["lightgbm.txt", "xgboost.json", "xgboost.ubj", "catboost.cbm", "catboost.json"])
def test_a_file_stops_at_its_best_round(file, tmp_path):
    data, check = (NUMBERS if "cat" in file else FRAME), {}
    check["eval_set"] = [(data[:60], COUNTS[::-1][:60])]
    if "lightgbm" in file:
        model = lightgbm.LGBMRegressor(objective="poisson", early_stopping_round=2, **LIGHT).fit(data, COUNTS, **check)
    elif "xgboost" in file:
        model = xgboost.XGBRegressor(early_stopping_rounds=2, **XG).fit(data, COUNTS, verbose=False, **check)
        assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    else:
        model = CatBoostRegressor(early_stopping_rounds=2, **CAT).fit(data, COUNTS, **check)
    getattr(model, "booster_", model).save_model(tmp_path / file, *(["json"] if file == "catboost.json" else []))
    data.to_csv(tmp_path / "rows.csv", index=False)

    signature = assert_same(model, tmp_path / "rows.csv", model.predict(data), source=tmp_path / file)

    assert signature.conversion.original_sha256 == hashlib.sha256((tmp_path / file).read_bytes()).hexdigest()


def test_an_offset_in_training_gives_the_rate():
    exposure = np.random.default_rng(1).uniform(1, 5, N)
    model = xgboost.XGBRegressor(objective="count:poisson", **XG)
    model.fit(FRAME, COUNTS * exposure, base_margin=np.log(exposure))

    assert assert_same(model, FRAME, model.predict(FRAME, base_margin=np.zeros(N))).conversion.notes
    assert_same(model, FRAME, model.predict(FRAME), offset=False)


def finding(objective, target, settings=None, **training):
    model = xgboost.XGBRegressor(objective=objective, **XG | {"max_depth": 5} | (settings or {}))
    try:
        return "offset" if read_xgboost(model.fit(FRAME, target, **training), None, FRAME.__getitem__).notes else "none"
    except ConfigError as doubt:
        return doubt.code


@pytest.mark.parametrize("subsample", [1, 0.5])
@pytest.mark.parametrize("objective", ["count:poisson", "reg:tweedie", "reg:gamma", "reg:logistic", "reg:squarederror"])
def test_an_offset_is_found_or_asked_about_and_weights_are_not_taken_for_one(objective, subsample):
    target, settings = COUNTS > 2 if "logistic" in objective else COUNTS, {"subsample": subsample}
    years, is_count = np.arange(N) % 3 + 1, objective in ("count:poisson", "reg:tweedie")
    assert finding(objective, target, settings) == "none"
    is_hidden = is_count or ("logistic" in objective and subsample < 1)
    assert finding(objective, target, settings, sample_weight=years / 7) == ("needs_hint" if is_hidden else "none")
    assert finding(objective, target, settings, base_margin=np.log(years)) in ("offset", "needs_hint")
    if is_count:  # The first step is nothing, as with a rate of about 1.
        balanced = np.log(years * np.mean(target) / years.mean())
        assert finding(objective, target, settings, base_margin=balanced) == "needs_hint"


def test_a_classifier_that_weighs_its_classes_and_samples_its_rows_is_not_asked_about():
    assert finding("binary:logistic", COUNTS > 2, {"scale_pos_weight": 2.37, "subsample": 0.8}) == "none"


@pytest.mark.parametrize("target", [COUNTS > 2, np.digitize(SCORE, SCORE.quantile([0.1, 0.7]))])
def test_a_classifier_that_starts_from_even_odds_is_not_asked_about(target):
    model = xgboost.XGBClassifier(base_score=0.5, subsample=0.7, **XG)
    model.fit(FRAME, target, sample_weight=(np.arange(N) % 3 + 1) / 7)
    for offset in (None, True):
        assert_same(model, FRAME, model.predict_proba(FRAME), offset=offset)


@pytest.mark.parametrize("base_score", [0.5, 1, None])
def test_whole_years_of_exposure_do_not_pass_for_whole_rows(base_score):
    mean_of_one, years = np.where(SCORE.median() < SCORE, 2, 0), np.arange(N) % 3 + 1
    assert finding("count:poisson", mean_of_one, {"base_score": base_score}, base_margin=np.log(years)) == "needs_hint"


LEVELS = PLAIN.assign(town=PLAIN.town.fillna(""), owner=FRAME.age % 2 > 1, kind=np.where(COUNTS % 2, "é", "07"))
CROSSED = SCORE + 2 * (LEVELS.town.isin([*"bce"]) ^ (LEVELS.band == 10)) * (LEVELS.age > 40) + (LEVELS.kind == "é")
CODED = CAT | {"iterations": 200, "depth": 4, "cat_features": ["town", "band", "owner", "kind"]}


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (CatBoostRegressor(nan_mode="Max", simple_ctr=["Borders:TargetBorderCount=3", "Counter"], **CODED), CROSSED),
        (CatBoostClassifier(**CODED), CROSSED > 2),
        (CatBoostClassifier(**CODED), np.digitize(CROSSED, [1, 2.5])),
        (CatBoostClassifier(grow_policy="Depthwise", one_hot_max_size=3, **CODED), CROSSED > 2),
        (CatBoostRegressor(one_hot_max_size=20, **CODED), CROSSED),
    ],
)
def test_catboosts_categories_and_their_combinations_are_looked_up_by_name(model, target, tmp_path):
    model.fit(LEVELS, target).save_model(tmp_path / "model.cbm")
    LEVELS.to_csv(tmp_path / "rows.csv", index=False)
    exported = convert(tmp_path / "model.cbm", tmp_path / "rows.csv").onnx

    shuffled = LEVELS.apply(lambda cells: np.roll(cells, len(cells.name)))
    rows = pd.concat([shuffled, LEVELS[:50].assign(town="new"), LEVELS[:50].assign(band=40, kind="other")])
    expected = own_answers(model, rows).reshape(len(rows), -1)
    np.testing.assert_allclose(answers(exported, rows)[0], expected, rtol=2e-5, atol=2e-5)

    with pytest.raises(ModelError, match=r"levels of .*'town'.* that the table lacks"):
        convert(model, LEVELS[LEVELS.town != "a"])


def test_catboosts_categories_are_explained_by_name():
    rows = LEVELS.to_numpy()
    model = CatBoostRegressor(**CAT, cat_features=[2, 3, 4, 5]).fit(rows, SCORE)
    with pytest.raises(ConfigError, match="--column"):
        convert(model, LEVELS)

    result = distill(convert(model, LEVELS, columns=[*LEVELS]).onnx, LEVELS, **QUICK)

    [explanation] = result.explain(LEVELS[:1])
    assert explanation["black_box"]["output"] == pytest.approx(model.predict(rows[:1]), rel=1e-5)
    assert explanation["attributions"]["method"] == "exact"
    assert result.tree.to_dict()["features"][2]["levels"] == [*"abcdefghijk"]


def test_a_model_of_an_array_takes_names_or_stays_unnamed():
    model = lightgbm.LGBMRegressor(**LIGHT).fit(NUMBERS.to_numpy(), SCORE)
    expected = model.booster_.predict(NUMBERS.to_numpy())

    assert assert_same(model, FRAME, expected, columns=[*NUMBERS], output_name="risk").output_names == ["risk"]
    assert assert_same(model, NUMBERS, expected).inputs == {"input": [*NUMBERS]}


def test_distill_converts_by_itself_and_knows_the_categories():
    data = FRAME.assign(band=FRAME.band.astype(int))
    model = lightgbm.LGBMRegressor(**LIGHT).fit(data, SCORE, categorical_feature=["town", "band"])

    result = distill(model, data, **QUICK | {"proxy_rows": 0})

    features = {feature["name"]: feature.get("levels") for feature in result.tree.to_dict()["features"]}
    assert (features["town"], features["band"]) == ([*"abcdefghijk"], ["10", "20", "30"])
    assert result.provenance["conversion"]["largest_gap"] < 1e-5


@pytest.mark.parametrize(
    ("model", "data", "name"),
    [
        (lightgbm.LGBMRegressor(linear_tree=True, **LIGHT), NUMBERS, "linear_tree"),
        (xgboost.XGBRegressor(booster="gblinear", n_estimators=2), NUMBERS, "gblinear"),
        (CatBoostRegressor(loss_function="RMSEWithUncertainty", **CAT), NUMBERS, "RMSEWithUncertainty"),
        (make_pipeline(FunctionTransformer(np.sqrt), LogisticRegression()), FRAME[["age"]], "FunctionTransformer"),
    ],
)
def test_what_cannot_be_converted_is_refused_by_name(model, data, name):
    with pytest.raises(ModelError, match=name) as raised:
        convert(model.fit(data, THREE), data)
    assert raised.value.code == "not_convertible"


def test_an_export_that_differs_is_refused(monkeypatch):
    monkeypatch.delitem(from_lightgbm._LINKS, "poisson")
    with pytest.raises(ModelError) as raised:
        convert(lightgbm.LGBMRegressor(objective="poisson", **LIGHT).fit(NUMBERS, COUNTS), NUMBERS)
    assert raised.value.code == "export_differs"


@pytest.mark.parametrize("content", [pickle.dumps(LogisticRegression()), b"tree\nversion=v4\n", b'{"learner": {'])
def test_a_pickle_or_a_damaged_file_is_refused(content, tmp_path):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(ModelError):
        convert(tmp_path / "model", NUMBERS)


def test_it_names_the_extra_to_install(monkeypatch, tmp_path):
    (tmp_path / "model").write_bytes(b"CBM1")
    monkeypatch.setitem(sys.modules, "catboost", None)
    with pytest.raises(ConfigError, match=r"treestill\[convert\]"):
        convert(tmp_path / "model", NUMBERS)


def test_the_commands_make_the_same_file(server, shared_deployment, client, name, tmp_path):
    model, table, config, output = (str(tmp_path / file) for file in ("model.txt", "rows.csv", "c.json", "out.onnx"))
    lightgbm.LGBMRegressor(**LIGHT).fit(FRAME, SCORE).booster_.save_model(model)
    FRAME.to_csv(table, index=False)
    (tmp_path / "c.json").write_text(json.dumps(QUICK | {"proxy_rows": 0}))

    for command in (["convert", model, "--output", output], ["distill", name, "--model", model, "--config", config]):
        result = shared_deployment.run(*command, "--data", table, url=server.url)
        assert result.returncode == 0, result.stderr

    provenance = client.version(name, 1).provenance
    hashes = [hashlib.sha256((tmp_path / file).read_bytes()).hexdigest() for file in ("model.txt", "out.onnx")]
    assert [provenance["conversion"]["original_sha256"], provenance["model_sha256"]] == hashes
    onnx.checker.check_model(output, full_check=True)
