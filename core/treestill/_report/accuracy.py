"""The black box and the tree against the true outcome."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from treestill._base.arrays import Floats
from treestill._base.config import Config
from treestill._base.wording import quoted
from treestill._blackbox.signature import Signature
from treestill._report.bootstrap import share_interval
from treestill._report.copies import Repeats
from treestill._report.groups import LEAST_ROWS_TO_NAME, Part, divisions
from treestill._report.outcomes import NO_RATIO, Outcomes, balance_in_words
from treestill._report.rows import Rows, Scored, is_finite, members
from treestill._report.segments import LEAST_ROWS_TO_SEARCH, MOST_ROWS, Known, weak_segments
from treestill._report.truth_shapes import Accuracy, Decile, Deviance, GroupBalances, Scores, WeakSegment
from treestill._tree.document import Feature, Label
from treestill._tree.encoding import factorize, level_of
from treestill._tree.frozen import FrozenTree

_AS_A_BIT = {"false": "0", "true": "1"}
# The share of reports on a right model that may call a group wrong, over all groups of all columns.
_FALSE_ALARMS = 0.05
_LEAST_PROBABILITY = 1e-15
_NO_DEVIANCE = "The outcome never varies, or the model expects none, or less, on a row that has one."


@dataclass(frozen=True)
class _Truth:
    """The rows whose outcome is known, and their (rows, outputs) outcomes: one-hot, or per unit of exposure."""

    tree: FrozenTree
    scored: Scored
    values: Floats
    weight: Floats
    exposure: Floats
    assumed: str | None

    @cached_property
    def originals(self) -> np.ndarray:
        return Repeats.of(self.scored.rows.columns).originals

    @cached_property
    def of_the_black_box(self) -> Outcomes:
        return self.beside(self.scored.rows.outputs)

    def beside(self, outputs: Floats) -> Outcomes:
        """Of several classes, a row's own likeliest is compared: is the model right as often as it expects?"""
        at = np.arange(len(outputs)), outputs.argmax(axis=1) if self.tree.task == "multiclass" else -1
        return Outcomes(self.values[at], outputs[at], self.weight, self.exposure, self.originals)


def accuracy(
    config: Config,
    tree: FrozenTree,
    scored: Scored,
    signature: Signature,
    *,
    others: Rows | None = None,
    with_segments: bool = True,
) -> Accuracy | str:
    """Score both models on the rows whose `target` is given, or return the reason why they cannot be.

    `others` are further rows, which help to find weak segments and count in no figure.
    """
    truth = _read_truth(config, tree, scored, signature)
    if isinstance(truth, str):
        return truth
    outcomes, deviance = truth.of_the_black_box, _deviance_for(truth, config)
    black_box = _scores(truth, truth.scored.rows.outputs, outcomes, deviance)
    surrogate = _scores(truth, truth.scored.outputs, truth.beside(truth.scored.outputs), deviance)
    reasons = {"actual_over_expected": NO_RATIO, "deviance_explained": _NO_DEVIANCE}
    parts = divisions(config.group_by or (), tree, truth.scored.rows)
    found: Accuracy = {
        "target": config.target or "",
        "n": len(truth.values),
        "deviance": deviance,
        "black_box": black_box,
        "surrogate": surrogate,
        "groups": _by_group(outcomes, parts),
        "unavailable": {
            name: reasons.get(name, f"'{config.target}' is the same on all of these rows.")
            for name, value in (*black_box.items(), *surrogate.items())
            if value is None
        },
    }
    if config.weight:
        found["weight"] = config.weight
    if config.exposure:
        found["exposure"] = config.exposure
    if tree.task != "multiclass":
        found["calibration"] = [*_calibration(outcomes, tree.task == "binary")]
    if truth.assumed:
        found["assumed"] = truth.assumed
    if with_segments and found["n"] < LEAST_ROWS_TO_SEARCH:
        found["weak_segments"] = None
        found["unavailable"]["weak_segments"] = f"The search needs {LEAST_ROWS_TO_SEARCH} rows with an outcome."
    elif with_segments:
        further = _read_truth(config, tree, Scored.by(tree, others.first(MOST_ROWS)), signature) if others else None
        found["weak_segments"] = _segments(truth, further, parts)
    found["findings"] = [*_findings(found, outcomes, tree)]
    return found


def _read_truth(config: Config, tree: FrozenTree, scored: Scored, signature: Signature) -> _Truth | str:
    target, classes, columns = config.target, tree.classes, scored.rows.extra | scored.rows.columns
    if target is None:
        return "The config names no target."
    if absent := [name for name in config.outcome_columns if name not in columns]:
        return f"The table has no column '{absent[0]}'."
    if tree.task == "multi_output":
        return f"The model has several outputs, and '{target}' is one column."
    if config.exposure and classes is not None:
        return "Config key 'exposure' is for a model that gives a rate, and this one gives classes. Use 'weight'."
    values = columns[target]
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
    known, amounts = is_finite(truth), []
    for name in (config.weight, config.exposure):
        amount = _as_values(columns[name]) if name else np.ones((len(truth), 1))
        if isinstance(amount, str) or (amount < 0).any():
            return f"Column '{name}' must hold numbers, none of them negative."
        known &= is_finite(amount) & (amount[:, 0] > 0)
        amounts.append(amount[:, 0])
    if not known.any():
        weighed = " that have a weight and an exposure above 0" if config.outcome_columns[1:] else ""
        return f"Column '{target}' is missing on every one of these rows{weighed}."
    weight, exposure = (amount[known] for amount in amounts)
    scored = Scored(scored.rows.take(known), scored.leaves[known], scored.outputs[known])
    return _Truth(tree, scored, truth[known] / exposure[:, None], weight, exposure, assumed)


def _by_group(outcomes: Outcomes, divided: dict[str, list[Part]]) -> list[GroupBalances]:
    """A smaller group is left out, since its figures would tell one person's outcome."""
    large = {name: [part for part in parts if len(part[2]) >= LEAST_ROWS_TO_NAME] for name, parts in divided.items()}
    tail = _FALSE_ALARMS / 2 / max(sum(map(len, large.values())), 1)
    return [
        {
            "column": name,
            "groups": [
                {"value": value, **outcomes.balance(rows), "wrong": outcomes.error_sign(rows, tail) != 0}
                for value, _, rows in parts
            ],
        }
        for name, parts in large.items()
    ]


def _segments(truth: _Truth, others: _Truth | str | None, divided: dict[str, list[Part]]) -> list[WeakSegment]:
    """Search the features, and the groups that the model does not read, by the names that the report gives them."""
    tree, columns = truth.tree, dict(truth.scored.rows.columns)
    features: list[Feature] = [*tree.features]
    further: Known | None = None
    if isinstance(others, _Truth):
        further = dict(others.scored.rows.columns), others.of_the_black_box

    for name, parts in divided.items():
        if name not in tree.feature_names:
            levels = [value for value, _, rows in parts if len(rows) >= LEAST_ROWS_TO_NAME]
            features += [{"name": name, "kind": "categorical", "levels": levels}] if levels else []
            columns[name] = _group_names(parts, levels, len(truth.values))
            if further and isinstance(others, _Truth):
                own = divisions([name], tree, others.scored.rows).get(name, [])
                further[0][name] = _group_names(own, levels, len(others.values))
    return weak_segments(features, (columns, truth.of_the_black_box), further)


def _group_names(parts: list[Part], levels: list[str], count: int) -> np.ndarray:
    names = np.full(count, None, dtype=object)
    for value, _, rows in parts:
        names[rows] = value if value in levels else None
    return names


def _findings(found: Accuracy, outcomes: Outcomes, tree: FrozenTree) -> Iterator[str]:
    counted = {"binary": f"For the class {quoted((tree.classes or [''])[-1])},", "multiclass": "For its own choices,"}
    whole = balance_in_words(outcomes.balance(np.arange(found["n"])))
    yield f"{counted.get(tree.task, 'In all,')} {whole}."
    for grouping in found["groups"]:
        for group in (group for group in grouping["groups"] if group["wrong"]):
            yield f"Where {grouping['column']} is {group['value']}, {balance_in_words(group)}."
    for segment in found.get("weak_segments") or ():
        yield f"Where {' and '.join(segment['conditions'])}, {balance_in_words(segment)} that did not choose it."
    if found.get("weak_segments") == []:
        yield "A search of its errors confirmed no weak segment."


def _other_codes(values: np.ndarray, signature: Signature) -> Iterator[list[Label]]:
    """Yield what the classes may have been called before the config named them: the model's labels, or 0 and 1."""
    classes, own = signature.classes or [], signature.model_classes or []
    if len(own) == len(classes) and set(own) != set(classes):
        yield list(own)
    # Without a 0, the codes could as well be 1 and 2.
    if len(classes) == 2 and "0" in map(_loosely, factorize(values)[1]):
        yield [0, 1]


def _calibration(outcomes: Outcomes, is_binary: bool) -> Iterator[Decile]:
    for decile, rows in members(outcomes.deciles).items():
        own = outcomes.balance(rows)
        interval = own["intervals"]["actual"]
        if is_binary and np.ptp(outcomes.weights) == 0:
            interval = share_interval(int(outcomes.actual[rows].sum()), len(rows))
        yield {
            "decile": decile + 1,
            "n": len(rows),
            "predicted": own["expected"],
            "observed": own["actual"],
            "interval": [interval[0], min(interval[1], 1.0)] if is_binary else interval,
        }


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


def _deviance_for(truth: _Truth, config: Config) -> Deviance:
    if truth.tree.classes is not None:
        return "log_loss"
    # A rate that is weighed by its exposure is a count too.
    totals = truth.values[:, 0], truth.values[:, 0] * truth.weight
    are_counts = config.exposure or any(np.allclose(own, own.round(), rtol=0, atol=1e-3) for own in totals)
    return "poisson" if are_counts and truth.values.min() >= 0 and truth.scored.rows.outputs.min() >= 0 else "squared"


def _explained(truth: Floats, outputs: Floats, weights: Floats, kind: Deviance) -> float | None:
    """Return the share of the deviance about the mean outcome that the outputs take away."""

    def deviance(guess: Floats) -> float:
        if kind == "squared":
            return float(weights @ ((truth - guess) ** 2).sum(axis=1))
        if kind == "log_loss":
            return float(-weights @ xlogy(truth, guess.clip(_LEAST_PROBABILITY)).sum(axis=1))
        return float(weights @ (xlogy(truth, truth) - xlogy(truth, guess.clip(0)) - truth + guess.clip(0)).sum(axis=1))

    own = deviance(outputs)
    return 1 - own / deviance(weights @ truth) if np.ptp(truth, axis=0).any() and np.isfinite(own) else None


def _scores(known: _Truth, outputs: Floats, outcomes: Outcomes, deviance: Deviance) -> Scores:
    tree, truth, weights = known.tree, known.values, outcomes.weights / outcomes.weights.sum()
    whole, squared = outcomes.balance(np.arange(len(truth))), float(weights @ ((truth - outputs) ** 2).sum(axis=1))
    scores: Scores = {
        "deviance_explained": _explained(truth, outputs, weights, deviance),
        "actual_over_expected": whole["actual_over_expected"],
        "intervals": {name: ends for name, ends in whole["intervals"].items() if name != "actual"},
    }
    if tree.classes is None:
        mae = float(weights @ np.abs(truth - outputs)[:, 0])
        return {"r2": _explained(truth, outputs, weights, "squared"), "rmse": squared**0.5, "mae": mae, **scores}
    chosen, is_binary = np.eye(truth.shape[1])[tree.class_indices(outputs)], tree.task == "binary"
    hits, mentions = weights @ (truth * chosen), weights @ (truth + chosen)
    curves = [
        _roc(truth[:, index], outputs[:, index], weights)
        for index in ([1] if is_binary else range(truth.shape[1]))
        if 0 < truth[:, index].sum() < len(truth)
    ]
    scores |= {
        "accuracy": min(float(hits.sum()), 1.0),
        "macro_f1": float((2 * hits[mentions > 0] / mentions[mentions > 0]).mean()),
        "brier": squared / (2 if is_binary else 1),
        "auc": float(np.mean([np.diff(no) @ (yes[1:] + yes[:-1]) / 2 for yes, no in curves])) if curves else None,
    }
    if is_binary:
        scores["ks"] = float(np.abs(np.subtract(*curves[0])).max()) if curves else None
    return scores


def _roc(is_positive: Floats, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the shares of the positive rows, and of the others, that reach each score from the highest down."""
    ranks = np.unique(-scores, return_inverse=True)[1] + 1
    yes, no = (np.bincount(ranks, weights * side).cumsum() for side in (is_positive, 1 - is_positive))
    return yes / yes[-1], no / no[-1]
