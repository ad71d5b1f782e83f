"""The black box and the tree against the true outcome."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from treestill._base.arrays import Floats, Indices, Mask
from treestill._base.wording import quoted
from treestill._blackbox.signature import Signature
from treestill._report.bootstrap import share_interval
from treestill._report.metrics import Yardstick
from treestill._report.rows import Scored, is_finite, members
from treestill._report.section_shapes import Accuracy, Decile, Scores
from treestill._tree.document import Label
from treestill._tree.encoding import factorize, level_of

_AS_A_BIT = {"false": "0", "true": "1"}
_DECILES = 10


def accuracy(target: str | None, yardstick: Yardstick, scored: Scored, signature: Signature) -> Accuracy | str:
    """Score both models on the rows whose `target` is given, or return the reason why they cannot be."""
    if target is None:
        return "The config names no target."
    values, classes = (scored.rows.extra | scored.rows.columns).get(target), yardstick.tree.classes
    if values is None:
        return f"The table has no column '{target}'."
    if yardstick.tree.task == "multi_output":
        return f"The model has several outputs, and '{target}' is one column."
    truth, assumed = _as_values(values) if classes is None else _as_classes(values, classes), None
    if classes is not None and isinstance(truth, str):
        for codes in _other_codes(values, signature):
            if not isinstance(recoded := _as_classes(values, codes), str):
                pairs = ", ".join(f"{code} as {quoted(label)}" for code, label in zip(codes, classes, strict=True))
                truth, assumed = (
                    recoded,
                    f"Column {quoted(target)} was read with {pairs:.300}. Recode it if it is not so.",
                )
                break
    if isinstance(truth, str):
        return f"Column '{target}' {truth}"
    known = is_finite(truth)
    if not known.any():
        return f"Column '{target}' is missing on every one of these rows."
    black_box, surrogate = (
        _scores(yardstick, truth[known], outputs[known]) for outputs in (scored.rows.outputs, scored.outputs)
    )
    undefined = [name for name, value in black_box.items() if value is None]
    found: Accuracy = {
        "target": target,
        "n": int(known.sum()),
        "black_box": black_box,
        "surrogate": surrogate,
        "unavailable": dict.fromkeys(undefined, f"'{target}' is the same on all of these rows."),
    }
    if yardstick.tree.task != "multiclass":
        found["calibration"] = _calibration(truth[known, -1], scored.rows.outputs[known, -1], classes is not None)
    if assumed:
        found["assumed"] = assumed
    return found


def _other_codes(values: np.ndarray, signature: Signature) -> Iterator[list[Label]]:
    """Yield what the classes may have been called before the config named them: the model's labels, or 0 and 1."""
    classes, own = signature.classes or [], signature.model_classes or []
    if len(own) == len(classes) and set(own) != set(classes):
        yield list(own)
    # Without a 0, the codes could as well be 1 and 2.
    if len(classes) == 2 and "0" in map(_loosely, factorize(values)[1]):
        yield [0, 1]


def _calibration(outcomes: Floats, outputs: Floats, is_binary: bool) -> list[Decile]:
    """Equal outputs share a decile, so there may be fewer than ten."""
    deciles: list[Decile] = []
    ranks = pd.Series(outputs).rank(method="min").to_numpy().astype(np.intp) - 1
    for decile, rows in members(ranks * _DECILES // len(ranks)).items():
        predicted, observed = float(outputs[rows].mean()), float(outcomes[rows].mean())
        deciles.append({"decile": decile + 1, "n": len(rows), "predicted": predicted, "observed": observed})
        if is_binary:
            deciles[-1]["interval"] = share_interval(int(outcomes[rows].sum()), len(rows))
    return deciles


def _as_values(values: np.ndarray) -> Floats | str:
    try:
        return values.astype(np.float64)[:, None]
    except (TypeError, ValueError):
        return "holds text, but the model predicts a number."


def _as_classes(values: np.ndarray, classes: list[Label]) -> Floats | str:
    """Return the outcomes one-hot, with NaN rows where they are missing."""
    position = {_loosely(label): index for index, label in enumerate(classes)}
    position |= {str(label): index for index, label in enumerate(classes)}
    codes, levels = factorize(values)
    indices = [position.get(str(level), position.get(_loosely(level), -1)) for level in levels]
    if -1 in indices:
        return (
            f"holds values that are not among the model's classes, {classes!r:.200}. "
            "Recode it, or name the classes with the config key 'classes'."
        )
    return np.vstack([np.eye(len(classes))[indices], np.full(len(classes), np.nan)])[codes]


def _loosely(label: Label | None) -> str:
    """Spell a class so that 1, "1.0" and "True" meet, as do "Yes" and "yes"."""
    text = str(label).strip().casefold()
    try:
        return str(level_of(float(text)))
    except ValueError:
        return _AS_A_BIT.get(text, text)


def _scores(yardstick: Yardstick, truth: Floats, outputs: Floats) -> Scores:
    metrics = yardstick.measure(truth, outputs)
    rmse = metrics["rmse"] or 0.0
    if yardstick.tolerance is not None:
        return {"r2": metrics["r2"], "rmse": rmse, "mae": metrics["mae"] or 0.0}
    scores: Scores = {"accuracy": metrics["agreement"] or 0.0, "macro_f1": metrics["macro_f1"] or 0.0}
    is_binary = yardstick.tree.task == "binary"
    scores["brier"] = rmse**2 * (1 if is_binary else truth.shape[1])
    areas = [
        _area_under_roc(np.flatnonzero(truth[:, index]), outputs[:, index])
        for index in ([1] if is_binary else range(truth.shape[1]))
        if 0 < truth[:, index].sum() < len(truth)
    ]
    scores["auc"] = float(np.mean(areas)) if areas else None
    if is_binary:
        scores["ks"] = _kolmogorov_smirnov(truth[:, 1] == 1, outputs[:, 1]) if areas else None
    return scores


def _area_under_roc(positive: Indices, scores: Floats) -> float:
    ranks = pd.Series(scores).rank().to_numpy()[positive]
    return float((ranks.mean() - (len(positive) + 1) / 2) / (len(scores) - len(positive)))


def _kolmogorov_smirnov(positive: Mask, scores: Floats) -> float:
    one, other = (
        np.searchsorted(np.sort(scores[side]), scores, "right") / side.sum() for side in (positive, ~positive)
    )
    return float(np.abs(one - other).max())
