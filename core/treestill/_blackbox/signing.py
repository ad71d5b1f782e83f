"""Puts what was found out about a model into its signature."""

import re
from collections.abc import Sequence

import numpy as np

from treestill._base.config import Config
from treestill._base.errors import ConfigError, proposing
from treestill._base.wording import listed
from treestill._blackbox.description import Classes
from treestill._blackbox.evidence import Evidence
from treestill._blackbox.meaning import Meaning
from treestill._blackbox.signature import Signature
from treestill._tables.column import Column, Table
from treestill._tables.schema import describe_features
from treestill._tree.document import TaskKind

# What exporters call an output that nobody named.
EXPORTERS_NAME = re.compile(
    r"(variable|out(put)?|pred(iction)?|y(_pred)?|label|result|value)s?[\d_:]*|\d+", re.IGNORECASE
)


def sign(
    columns: Sequence[Column],
    inputs: dict[str, list[str]],
    names: Sequence[str],
    table: Table,
    evidence: Evidence,
    meaning: Meaning,
    config: Config,
) -> tuple[Signature, list[str]]:
    """Return the signature, and warnings about its outputs. `names` are all the columns of the table."""
    warnings = list(meaning.warnings)
    task: TaskKind
    if meaning.reading == "values":
        if config.classes:
            raise ConfigError("Config key 'classes' cannot go with the reading 'values'. Remove one of them.")
        own = classes = None
        output_names = _value_names(evidence, meaning.outputs)
        if config.target and not config.score_columns and EXPORTERS_NAME.fullmatch(",".join(output_names)):
            output_names = [config.target]
        task = "regression" if len(output_names) == 1 else "multi_output"
    else:
        own, classes = _classes(evidence, meaning, config, warnings)
        output_names = [str(label) for label in classes]
        task = "binary" if len(classes) == 2 else "multiclass"
    is_labelled = meaning.reading == "labels"
    signature = Signature(
        columns=[_without_identifiers(_flagged(column, table), table) for column in columns],
        task=task,
        classes=classes,
        output_names=output_names,
        inputs=inputs,
        outputs=meaning.outputs,
        reading=meaning.reading,
        ignored_columns=[name for name in names if name not in table.columns],
        model_classes=own,
        checked_outputs=[name for name in evidence.scores() if is_labelled and name not in meaning.outputs],
    )
    return signature, warnings


def _flagged(column: Column, table: Table) -> Column:
    if not column.is_number:
        return column
    values = table.columns[column.name]
    return column.model_copy(update={"is_flag": bool(((values == 0) | (values == 1) | np.isnan(values)).all())})


def _without_identifiers(column: Column, table: Table) -> Column:
    """An encoder's levels can be people's identifiers. Keep those out of the signature, which is stored for good."""
    if column.type != "text" or not column.known_levels:
        return column
    values = table.columns[column.name]
    (feature,), _ = describe_features({column.name: values})
    if not feature.get("opaque"):
        return column
    if not column.accepts_unknown and not set(values) <= {*column.known_levels}:  # Needed to leave those rows out.
        return column.model_copy(update={"identifiers": True})
    return column.model_copy(update={"known_levels": None, "accepts_unknown": True})


def _value_names(evidence: Evidence, choices: list[str]) -> list[str]:
    if evidence.column_names and choices == list(evidence.outputs):
        return evidence.column_names
    widths = {choice: evidence.values([choice]).shape[1] for choice in choices}
    return [name if width == 1 else f"{name}[{index}]" for name, width in widths.items() for index in range(width)]


def _classes(
    evidence: Evidence, meaning: Meaning, config: Config, warnings: list[str]
) -> tuple[Classes | None, Classes]:
    """Return the model's own classes, if it has any, and those to show."""
    if meaning.reading == "labels":
        own: Classes | None = _label_classes(evidence, meaning, config, warnings)
        count = len(own or ())
    else:
        count = max(2, evidence.values(meaning.outputs).shape[1])
        own = meaning.classes or evidence.classes or evidence.column_names
        if own is not None and len(own) != count:
            own = None
    given = config.classes
    if given is None:
        return own, own or list(range(count))
    if len(given) != count or len(set(given)) != count:
        raise ConfigError(
            f"Config key 'classes' must name {count} different classes, in the model's order, not {listed(given)}."
            + (f" The model's own are {listed(own)}." if own else "")
        )
    if own and set(map(str, own)) != set(map(str, given)):
        pairs = [(str(old), str(new)) for old, new in zip(own, given, strict=True) if str(old) != str(new)]
        if {new for _, new in pairs} & set(map(str, own)):
            raise ConfigError(
                f"Config key 'classes' would give one of the model's classes, {listed(own)}, the name of another. "
                "Give new names in that order, or the same names in any order."
            )
        warnings.append(f"The model's classes {listed(own)} are shown as {listed(given)}, in that order.")
    return own, given


def _label_classes(evidence: Evidence, meaning: Meaning, config: Config, warnings: list[str]) -> Classes:
    seen = evidence.seen_classes(meaning.outputs)
    numbered = list(range(len(config.classes or ())))
    for classes in (evidence.classes, config.classes, numbered):
        if classes and set(map(str, seen)) <= set(map(str, classes)):
            return classes
    if evidence.values(meaning.outputs).dtype == bool:
        return [0, 1]
    if len(seen) < 2:
        raise ConfigError(
            f"The model lists no classes, and its only label for this table is {listed(seen)}. Use rows of every "
            "class, or name the classes.",
            "needs_hint",
            **proposing({"classes": [*map(str, seen), "OTHER"]}),
        )
    warnings.append(f"The model lists no classes, so they are the labels that it gave to this table: {listed(seen)}.")
    return seen
