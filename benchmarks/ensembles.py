"""Reasons for boosted models of deployed size, beside TreeSHAP: `python -m benchmarks.ensembles [CASE ...]`.

It needs the `benchmarks` dependency group, trains its own models, and prints the table in docs/reasons.md.
Times are of the CPU, on one thread, and include the model's process.
"""

import contextlib
import io
import sys
import time
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import psutil
import shap
import xgboost
from catboost import CatBoostClassifier, Pool
from woodelf import WoodelfExplainer

from benchmarks.reasons.subject import print_table
from treestill import convert, distill
from treestill._entry.result import sources_of

# name: library, trees, depth, columns
CASES = {
    "LightGBM, 500 trees, 40 columns": ("lightgbm", 500, 8, 40),
    "XGBoost, 400 trees, 80 columns": ("xgboost", 400, 6, 80),
    "CatBoost, 1,000 trees, 20 columns": ("catboost", 1000, 6, 20),
    "LightGBM, 2,000 trees, 300 columns": ("lightgbm", 2000, 6, 300),
}
REFERENCE_ROWS, FEW, MANY, TRUE_ROWS, TRUE_WALKS = 10_000, 100, 10_000, 20, 4096
# The tree plays no part, so it is a quick one.
TREE = {"algorithm": "cart", "max_leaves": 2, "holdout": 0, "stability_runs": 0, "feature_groups": {}}


def table(count, width, seed):
    """Features of falling importance, with curves, interactions and gaps."""
    random, weights = np.random.default_rng(seed), 1 / np.sqrt(1 + np.arange(width))
    x = random.normal(size=(count, width)).round(2)
    score = np.tanh(x) @ weights + (x * (np.roll(x, 1, axis=1) > 0)) @ weights / 2
    x[:, 1::4][random.random(x[:, 1::4].shape) < 0.05] = np.nan
    return pd.DataFrame(x, dtype="float32").add_prefix("x"), score + random.logistic(size=count) > 1


def trained(library, trees, depth, rows, labels):
    """Return the model, and its library's own TreeSHAP."""
    shared = {"n_estimators": trees, "max_depth": depth, "learning_rate": 20 / max(trees, 100), "random_state": 0}
    if library == "lightgbm":
        model = lightgbm.LGBMClassifier(**shared, n_jobs=1, verbose=-1, colsample_bytree=0.5).fit(rows, labels).booster_
        return model, partial(model.predict, pred_contrib=True, num_threads=1)
    if library == "xgboost":
        model = xgboost.XGBClassifier(**shared, n_jobs=1, colsample_bytree=0.5).fit(rows, labels).get_booster()
        return model, lambda some: model.predict(xgboost.DMatrix(some, nthread=1), pred_contribs=True)
    model = CatBoostClassifier(**shared, thread_count=1, verbose=0, allow_writing_files=False)
    model.fit(rows, labels.astype(int))
    return model, lambda some: model.get_feature_importance(Pool(some), type="ShapValues", thread_count=1)


def milliseconds(work, rows):
    def spent():
        return time.process_time() + sum(sum(one.cpu_times()[:2]) for one in psutil.Process().children(recursive=True))

    start = spent()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        work(rows)
    return 1000 * (spent() - start) / len(rows)


def effects_of(explanations, names, key="effect"):
    named = ({entry["feature"]: entry[key][-1] for entry in one["attributions"]["effects"]} for one in explanations)
    return np.array([[own[name] for name in names] for own in named])


def walked(predict, row, background, random):
    """Return plain paired walks' mean effects on the runtime's probabilities, and their standard errors."""
    starts = background[random.permutation(TRUE_WALKS // 2) % len(background)]
    ranks, steps = random.random(starts.shape).argsort(axis=1), []
    for rank in (ranks, len(row) - 1 - ranks):
        stops = (np.where(rank < count, row, starts) for count in range(len(row) + 1))
        steps.append(np.take_along_axis(np.diff(np.column_stack([*map(predict, stops)])), rank, axis=1))
    pairs = np.mean(steps, axis=0)
    return pairs.mean(axis=0), pairs.std(axis=0) / np.sqrt(len(pairs))


def measure(name):
    library, trees, depth, width = CASES[name]
    (reference, labels), (many, _) = table(REFERENCE_ROWS, width, 0), table(MANY, width, 1)
    model, treeshap = trained(library, trees, depth, reference, labels)
    exported, few = convert(model, reference).onnx, many.head(FEW)
    exact, default = (distill(exported, reference, **TREE, attribution_scale=one) for one in ("log_odds", "output"))
    interventional = shap.TreeExplainer(model, reference.head(100), feature_perturbation="interventional")
    attributor = sources_of(exact).prepared.attributor

    def values(rows):
        for start in range(0, len(rows), 1000):
            attributor.shapley({column: rows[column].to_numpy(float)[start : start + 1000] for column in rows})

    def woodelf(rows):
        WoodelfExplainer(model, reference).shap_values(rows)

    for warm_up in (exact.explain, default.explain, treeshap):
        warm_up(many.tail(1))
    own = milliseconds(treeshap, few)
    times = {
        "Case": name,
        "Exact, ms": (whole := milliseconds(exact.explain, few)),
        "/ own TreeSHAP": whole / own,
        "/ shap": whole / milliseconds(partial(interventional.shap_values, check_additivity=False), few),
        # Woodelf cannot read CatBoost's models.
        "Values / Woodelf": milliseconds(values, many) / milliseconds(woodelf, many)
        if library != "catboost"
        else np.nan,
        "Default, ms": (sampled := milliseconds(default.explain, few)),
        "Default / own TreeSHAP": sampled / own,
    }
    rows, random, made = few.head(max(1, TRUE_ROWS * 20 // width)), np.random.default_rng(0), default.explain(few)
    box = sources_of(default).black_box

    def predict(matrix):
        return box.predict(dict(zip(reference, matrix.T.astype(float), strict=True)))[:, -1]

    truth, noise = np.swapaxes([walked(predict, row, reference.to_numpy(), random) for row in rows.to_numpy()], 0, 1)
    effects, errors = (effects_of(made[: len(rows)], list(reference), key) for key in ("effect", "error"))
    return times | {
        "Its error": np.square(effects - truth).sum() / np.square(truth).sum(),
        "In margins": np.mean(np.abs(effects - truth) <= 1.96 * np.hypot(errors, noise) + 1e-9),
    }


def main():
    chosen = [name for name in CASES if not sys.argv[1:] or any(word in name for word in sys.argv[1:])]
    print_table([*map(measure, chosen)], [".2f", ".2f", ".2f", ".2f", ".1f", ".2f", ".4f", ".0%"])


if __name__ == "__main__":
    main()
