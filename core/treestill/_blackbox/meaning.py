"""Decides which outputs to explain and how to read them: from the config, else from their values, else by asking."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from treestill._base.arrays import Floats
from treestill._base.config import READING_WORDS, Config, Reading
from treestill._base.errors import ConfigError, ModelError, proposing
from treestill._base.wording import counted, listed, pasteable, quoted
from treestill._blackbox.answers import ROUNDING, softmax
from treestill._blackbox.description import Classes, split_choice, split_part
from treestill._blackbox.evidence import Evidence
from treestill._tables.names import suggestion

_USUAL_CLASS_NUMBERS = set(range(-1, 10))
_MOST_PARTS_AT_ONCE = 20


@dataclass(frozen=True)
class Meaning:
    outputs: list[str]
    reading: Reading
    warnings: list[str] = field(default_factory=list)
    classes: Classes | None = None  # Where they were worked out from a label beside the scores.


def decide(evidence: Evidence, config: Config) -> Meaning:
    if evidence.parts and (not evidence.outputs or _misses_a_part(evidence, config.outputs or ())):
        question, configs = _choice_of_parts(evidence)
        raise ConfigError(question, "needs_hint", **proposing(*configs))
    if config.outputs is not None:
        _check_choices(evidence, config.outputs)
    if config.reading is not None:
        return _as_told(evidence, config.outputs, config.reading)
    meaning = _of_outputs(evidence, config.outputs, config) if config.outputs else _of_model(evidence, config)
    if meaning is None:
        if evidence.scores() and not any(len(evidence.finite([name])) for name in evidence.scores()):
            raise ModelError(
                "The model's outputs are not finite for any sample row. Look for missing values, which networks "
                "cannot take, and for columns in the wrong order.",
                "non_finite_outputs",
            )
        raise _ask(evidence, config.outputs)
    return meaning


def _misses_a_part(evidence: Evidence, choices: Sequence[str]) -> bool:
    names = [split_choice(choice, evidence.outputs)[0] for choice in choices]
    return any(name not in evidence.outputs and split_part(name, evidence.parts)[0] in evidence.parts for name in names)


def _choice_of_parts(evidence: Evidence) -> tuple[str, list[dict[str, Any]]]:
    name, widths = next(iter(evidence.parts.items()))
    text = (
        f"Output {quoted(name)} has a part for each of {counted(len(widths), 'label')}, from {quoted(f'{name}.0')} to "
        f"{quoted(f'{name}.{len(widths) - 1}')}. Explain one"
    )
    one = {"outputs": [f"{name}.0"]}
    if set(widths) != {2} or len(widths) > _MOST_PARTS_AT_ONCE:
        return f"{text}.", [one]
    second_classes = [f"{name}.{part}[1]" for part in range(len(widths))]
    return f"{text}, or all in one tree.", [one, {"outputs": second_classes, "reading": "values"}]


def _check_choices(evidence: Evidence, choices: list[str]) -> None:
    if not choices or len(set(choices)) < len(choices):
        raise ConfigError(f"Config key 'outputs' must name outputs once each. {_inventory(evidence)}")
    for choice in choices:
        name, column = split_choice(choice, evidence.outputs)
        if name not in evidence.outputs or (column or 0) >= evidence.outputs[name].shape[1]:
            raise ConfigError(
                f"Config key 'outputs': the model has no output {quoted(choice)} with an answer for each row."
                f"{suggestion(name, evidence.outputs)} {_inventory(evidence)}"
            )


def _as_told(evidence: Evidence, choices: list[str] | None, reading: Reading) -> Meaning:
    if choices is None:
        names = (evidence.labels() if reading == "labels" else evidence.scores()) or list(evidence.outputs)
        fitting = [[name] for name in names if evidence.misfit([name], reading) is None]
        if len(names) > 1 and reading == "probabilities" and not fitting:
            fitting = [names]
        if len(names) > 1 and len(fitting) != 1:
            raise _ask(evidence, None)
        choices = fitting[0] if fitting else names
    if misfit := evidence.misfit(choices, reading):
        cause = f"Config key 'reading': {listed(choices)} cannot be read as '{reading}', as {misfit}."
        raise ConfigError(cause, **_options(evidence, [choices]))
    meaning = Meaning(choices, reading)
    return meaning if reading in ("values", "labels") else _beside_label(evidence, meaning)


def _beside_label(evidence: Evidence, meaning: Meaning) -> Meaning:
    """Name the classes of chosen scores by the model's label, and say where the two disagree."""
    label = _label_of_part(evidence, meaning.outputs) or _sole_label(evidence)
    scores = evidence.class_scores(meaning.outputs, meaning.reading)
    classes = label and _classes_of_scores(evidence, label, scores)
    if not label or not classes or len(classes) != scores.shape[1]:
        return meaning
    warnings = list(meaning.warnings)
    if count := evidence.disagreements(label, scores, classes):
        warnings.append(
            f"In {count:,} of {len(scores):,} sample rows the model's label {quoted(label)} is not "
            f"the class that {listed(meaning.outputs)} ranks first. The tree follows the latter."
        )
    return replace(meaning, warnings=warnings, classes=classes)


def _label_of_part(evidence: Evidence, choices: list[str]) -> str | None:
    name, part = split_part(choices[0], evidence.parts)
    count = len(evidence.parts.get(name, ()))
    labels = [label for label in evidence.labels() if evidence.outputs[label].shape[1] == count]
    return f"{labels[0]}[{part}]" if len(labels) == len(choices) == 1 and part is not None else None


def _sole_label(evidence: Evidence) -> str | None:
    labels = [name for name in evidence.labels() if evidence.outputs[name].shape[1] == 1]
    return labels[0] if len(labels) == 1 else None


def _classes_of_scores(evidence: Evidence, label: str, scores: Floats) -> Classes | None:
    if evidence.classes:
        return evidence.classes
    width, seen = scores.shape[1], evidence.seen_classes([label])
    if set(seen) <= set(range(width)):
        return list(range(width))
    return seen if len(seen) == width and not evidence.disagreements(label, scores, seen) else None


def _of_model(evidence: Evidence, config: Config) -> Meaning | None:
    label, scores = _sole_label(evidence), evidence.scores()
    if len(evidence.outputs) == 1:
        return _of_outputs(evidence, list(evidence.outputs), config)
    if label:
        return _of_classifier(evidence, label, scores)
    if evidence.labels():
        return None
    if all(evidence.outputs[name].shape[1] == 1 for name in scores) and evidence.probability_reading(scores):
        return _of_outputs(evidence, scores, config)
    for name in scores:  # Probabilities beside their own logits say the same thing twice.
        if all(_are_logits_of(evidence, other, name) for other in scores if other != name):
            return _of_outputs(evidence, [name], config)
    return None


def _are_logits_of(evidence: Evidence, logits: str, probabilities: str) -> bool:
    scores, expected = evidence.outputs[logits].astype(np.float64), evidence.outputs[probabilities]
    if scores.shape != expected.shape:
        return False
    found = softmax(scores) if scores.shape[1] > 1 else softmax(np.hstack([0 * scores, scores]))[:, 1:]
    return np.allclose(found, expected, atol=ROUNDING, equal_nan=True)


def _of_classifier(evidence: Evidence, label: str, scores: list[str]) -> Meaning | None:
    groups = [[name] for name in scores]
    if len(scores) > 1 and all(evidence.outputs[name].shape[1] == 1 for name in scores):
        sigmoids = [group for group in groups if evidence.probability_reading(group)]
        # One output for each class, or else one probability among other scores.
        groups = [scores, *(sigmoids if len(sigmoids) == 1 and not evidence.classes else [])]
    doubt = "are not probabilities"
    for group in groups:
        if (reading := evidence.probability_reading(group)) is None:
            continue
        class_scores = evidence.class_scores(group, reading)
        if classes := _classes_of_scores(evidence, label, class_scores):
            count = evidence.disagreements(label, class_scores, classes)
            if not count:
                return Meaning(group, reading, classes=classes)
            doubt = (
                f"rank another class first in {count:,} of {len(evidence.outputs[label]):,} sample rows (to explain "
                f"them all the same, set the config {pasteable(outputs=group, reading=reading)})"
            )
    if not evidence.classes or not set(map(str, evidence.seen_classes([label]))) <= set(map(str, evidence.classes)):
        return None
    warning = f"The model is explained by its labels, {quoted(label)}, as the scores in {listed(scores)} {doubt}."
    return Meaning([label], "labels", [warning])


def _of_outputs(evidence: Evidence, choices: list[str], config: Config) -> Meaning | None:
    values = evidence.values(choices)
    if values.dtype.kind != "f":
        return _of_labels(evidence, choices, config)
    if values.shape[1] == 1:
        return _of_one_column(evidence, choices, config)
    reading = evidence.probability_reading(choices)
    if reading is None:
        is_plain_function = evidence.is_callable and not (evidence.classes or config.classes)
        return _guess(choices, "values", "logits") if is_plain_function else None
    is_certain = (
        evidence.classes
        or config.classes
        or _label_of_part(evidence, choices)
        or evidence.last_operator(choices) in ("Softmax", "LogSoftmax")
    )
    return _beside_label(evidence, Meaning(choices, reading) if is_certain else _guess(choices, reading, "values"))


def _of_labels(evidence: Evidence, choices: list[str], config: Config) -> Meaning | None:
    values = evidence.values(choices)
    if values.shape[1] > 1:
        return _guess(choices, "values", "probabilities") if evidence.is_callable and values.dtype != object else None
    if evidence.misfit(choices, "labels") is None:
        if (
            values.dtype.kind in "Ob"
            or evidence.classes
            or config.classes
            or evidence.last_operator(choices) == "ArgMax"
        ):
            return Meaning(choices, "labels")
        if set(evidence.seen_classes(choices)) <= _USUAL_CLASS_NUMBERS and len(np.unique(values)) > 1:
            return _guess(choices, "labels", "values")
    return None if values.dtype == object else _guess(choices, "values", "labels")


def _of_one_column(evidence: Evidence, choices: list[str], config: Config) -> Meaning | None:
    if reading := evidence.probability_reading(choices):
        return Meaning(choices, reading) if config.classes else _guess(choices, reading, "values")
    if (evidence.classes or config.classes) and not (evidence.finite(choices) % 1).any():
        return Meaning(choices, "labels")
    if config.classes:
        return None
    if evidence.is_regressor and not evidence.classes:
        return Meaning(choices, "values")
    is_logit = evidence.misfit(choices, "positive_probability")
    return _guess(choices, "values", "positive_logit" if is_logit else "positive_probability")


def _guess(choices: list[str], reading: Reading, other: Reading) -> Meaning:
    warning = (
        f"The model does not say what its output {listed(choices)} means, so it is assumed to hold "
        f"{READING_WORDS[reading]}. If it holds {READING_WORDS[other]}, set the config {pasteable(reading=other)}"
    )
    return Meaning(choices, reading, [warning])


def _inventory(evidence: Evidence) -> str:
    kinds = {"f": "numbers", "O": "text", "b": "booleans"}
    described = [
        f"{quoted(name)} ({counted(values.shape[1], 'column')} of {kinds.get(values.dtype.kind, 'whole numbers')})"
        for name, values in list(evidence.outputs.items())[:20]
    ]
    return f"The model gives {', '.join(described)}."


def _options(evidence: Evidence, groups: list[list[str]], first: Sequence[dict[str, Any]] = ()) -> dict[str, Any]:
    """Return the fields of an error that offers each way to read each group of outputs."""
    configs, options = [*first], [f"by parts, {pasteable(**config)}" for config in first]
    for choices in groups:
        values = evidence.values(choices)
        readings = [reading for reading in READING_WORDS if evidence.misfit(choices, reading) is None]
        if values.dtype.kind != "f":
            readings = [reading for reading in reversed(readings) if reading in ("labels", "values")]
        for reading in readings:
            configs.append({"outputs": choices, "reading": reading})
            options.append(f"for {READING_WORDS[reading]}, {pasteable(**configs[-1])}")
        if (width := values.shape[1]) > 1 and len(choices) == 1:
            reading = "values" if values.dtype.kind == "f" else "labels"
            alone = [{"outputs": [f"{choices[0]}[{at}]"], "reading": reading} for at in range(min(width, 10))]
            configs += alone
            options.append(f"for one of the columns 0 to {width - 1} alone, {pasteable(**alone[0])}")
    cure = f"Choose a config: {'; '.join(options)}" if options else "Export it with one number or label for each row."
    return {"cure": cure, "choices": configs}


def _ask(evidence: Evidence, choices: list[str] | None) -> ConfigError:
    names = [*evidence.scores(), *evidence.labels()][:6]
    groups = [choices] if choices else [[name] for name in names]
    if not choices and len(evidence.scores()) > 1:
        groups.append(evidence.scores()[:20])
    question, of_parts = "Nothing in it says what to explain or how to read it.", list[dict[str, Any]]()
    if evidence.parts and not choices:
        question, of_parts = _choice_of_parts(evidence)
    return ConfigError(f"{_inventory(evidence)} {question}", "needs_hint", **_options(evidence, groups, of_parts))
