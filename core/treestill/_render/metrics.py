"""The name, one-line definition and spelling of each figure in a fidelity report."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from treestill._base.wording import counted, percent
from treestill._render.spelling import ratio, rounded


@dataclass(frozen=True)
class Metric:
    name: str
    definition: str
    spelling: Callable[[float], str] = rounded

    def spell(self, value: float | None) -> str:
        return "n/a" if value is None else self.spelling(value)


METRICS = {
    "r2": Metric("R²", "Share of the black box’s variation that the tree reproduces: 1 is all, 0 or less none.", ratio),
    "agreement": Metric("Agreement", "Share of rows where the tree and the black box choose the same class.", percent),
    "within_tolerance": Metric(
        "Within tolerance", "Share of rows where the two differ by at most the tolerance.", percent
    ),
    "macro_f1": Metric("Macro-F1", "Agreement that weighs every class equally, however rare: 1 is perfect.", ratio),
    "rmse": Metric("RMSE", "Root of the mean squared gap between the two outputs; large gaps weigh more."),
    "nrmse": Metric("NRMSE", "RMSE divided by the spread of the black box’s output, so it has no unit."),
    "mae": Metric("MAE", "Mean absolute gap between the two outputs."),
    "p95_error": Metric("95th-percentile error", "Gap that 19 rows in 20 do not exceed."),
    "max_error": Metric("Largest error", "Widest gap on any one row."),
}
# The same names, measured against the true outcome.
ACCURACY_METRICS = {
    "actual_over_expected": Metric(
        "Actual over expected", "Total outcome over total output: 1 is right.", "{:.3f}".format
    ),
    "deviance_explained": Metric(
        "Deviance explained", "Share of the deviance about the mean that is taken away.", percent
    ),
    "r2": Metric("R²", "Share of the outcome’s variation that the model predicts.", ratio),
    "rmse": Metric("RMSE", "Root of the mean squared gap to the outcome."),
    "mae": Metric("MAE", "Mean absolute gap to the outcome."),
    "accuracy": Metric("Accuracy", "Share of rows given their true class.", percent),
    "macro_f1": Metric("Macro-F1", "Accuracy that weighs every class equally, however rare.", ratio),
    "brier": Metric("Brier score", "Mean squared error of the probabilities: lower is better."),
    "auc": Metric("AUC", "Chance that a row of a class ranks above a row not of it: 0.5 is guessing.", ratio),
    "ks": Metric("KS", "Widest gap between the two classes’ distributions of scores: 0 is guessing.", ratio),
}
DEVIANCES = {"poisson": " It is Poisson’s.", "log_loss": " It is the log loss.", "squared": " It is the squared error."}


def replacement_words(moves: Mapping[str, Any]) -> str:
    unit = {"output": "%", "probability": " points of probability", "spread": "% of the output’s standard deviation"}
    shares = [percent(moves[f"moved_over_{step}"], in_prose=True) for step in (5, 10, 25)]
    flips = (
        "" if moves["flipped"] is None else f" It would change {percent(moves['flipped'], in_prose=True)} of decisions."
    )
    return (
        f"The tree in the black box’s place would move {shares[0]} of rows by over 5{unit[moves['unit']]}, "
        f"{shares[1]} by over 10, and {shares[2]} by over 25.{flips}"
    )


def leaf_fidelity_words(metrics: Mapping[str, Any]) -> str:
    """Sum up a part of the rows. R² alone misleads where the output hardly varies, so the share that agrees leads."""
    names = {"agreement": "{} agree", "within_tolerance": "{} within tolerance", "r2": "R² {}"}
    figures = [
        words.format(METRICS[key].spell(metrics[key])) for key, words in names.items() if metrics.get(key) is not None
    ]
    return f"{', '.join(figures) or 'not measured'} ({counted(metrics['n'], 'row')})"
