"""Connects a model to a table."""

import os
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from treestill._base.config import Config, check_model_or_scores
from treestill._base.errors import ConfigError, ModelError
from treestill._base.limits import Limits
from treestill._base.wording import listed
from treestill._blackbox.callable_box import connect_callable
from treestill._blackbox.codes import check_codes, code_columns
from treestill._blackbox.description import Description, split_choice, split_part
from treestill._blackbox.evidence import Evidence
from treestill._blackbox.mapping import Mapping, describe_columns, expected_names, map_inputs
from treestill._blackbox.meaning import decide
from treestill._blackbox.onnx_box import Feeder, OnnxBox, Outputs
from treestill._blackbox.probing import Needs, Probe, needs_of, sample_rows
from treestill._blackbox.process import ModelProcess
from treestill._blackbox.reproducing import check_export, check_production_scores, check_spelling
from treestill._blackbox.scored_box import connect_scores
from treestill._blackbox.signature import BlackBox, Conversion, Signature
from treestill._blackbox.signing import sign
from treestill._tables.column import Table
from treestill._tables.raw import RawTable, Request
from treestill._tables.reading import convert, find_extra_columns, load
from treestill._tables.sources import open_table


def connect(
    model: Any, data: Any, config: Config, limits: Limits, earlier: Signature | None = None
) -> tuple[BlackBox, Table]:
    """Inspect an ONNX file or a callable, and read the table as it needs. The table's warnings hold every guess.

    An input that does not name its columns takes those of the `earlier` version.
    """
    check_model_or_scores(model is not None, config)
    if config.levels and (model is None or callable(model)):
        raise ConfigError("Config key 'levels' says how to feed an ONNX model, and there is none. Remove it.")
    if model is None:
        return connect_scores(data, config, limits)
    black_box, table = (
        connect_callable(model, data, config, limits)
        if callable(model)
        else connect_onnx(model, data, config, limits, earlier)
    )
    try:
        if config.production_scores:
            check_production_scores(black_box, table, config.production_scores)
        check_spelling(black_box.signature, table, config.production_scores or [])
    except BaseException:
        black_box.close()
        raise
    return black_box, table


def connect_onnx(
    model: Any, data: Any, config: Config, limits: Limits, earlier: Signature | None = None
) -> tuple[BlackBox, Table]:
    if hasattr(model, "SerializeToString"):
        model = model.SerializeToString()
    if not isinstance(model, str | os.PathLike | bytes):
        raise ModelError(
            f"The model must be an ONNX file's path or bytes, or a callable, not {type(model).__name__}. "
            "For an estimator, pass its predict or predict_proba method."
        )
    process = ModelProcess(model, limits)
    try:
        description = process.describe()
        raw = open_table(data, Request(expected_names(description["inputs"], config), config, limits))
        needs = needs_of(description, config.outputs)
        signature, table = _inspect(process, description, needs, raw, config, earlier)
        fewer = needs_of(description, signature.outputs)
        if len(fewer.inputs) < len(needs.inputs):  # Only now is it known which output is explained.
            signature, table = _inspect(process, description, fewer, raw, config, earlier)
        warnings = check_export(description, model, signature, config)
    except BaseException:
        process.close()
        raise
    warnings += signature.conversion.notes if signature.conversion else []
    return OnnxBox(process, signature), replace(table, warnings=[*table.warnings, *warnings])


def _inspect(
    process: ModelProcess,
    description: Description,
    needs: Needs,
    raw: RawTable,
    config: Config,
    earlier: Signature | None,
) -> tuple[Signature, Table]:
    extra = find_extra_columns(raw, config)
    mapping = map_inputs(description["inputs"], needs.inputs, raw, config, extra.values(), earlier)
    columns = describe_columns(description["inputs"], mapping, config)
    table = convert(raw, load(raw, {name: name for name in mapping.used()} | extra), columns, list(extra), config)
    doubts = check_codes(description["inputs"], mapping.inputs, table.columns)
    chosen = [split_choice(one, needs.outputs)[0] for one in config.outputs or ()]
    asked = [*needs.outputs, *(name for name in chosen if split_part(name, needs.outputs)[0] in needs.outputs)]

    def feeder(row_by_row: bool) -> Feeder:
        return Feeder(process, columns, mapping.inputs, asked, row_by_row, probing=True)

    probe = Probe(feeder, sample_rows(table, feeder(False).usable(table.columns)), asked)
    evidence = _evidence(description, probe.outputs(), asked)
    conversion = _conversion(description)
    if conversion and len(evidence.scores()) == len(evidence.outputs) == 1 and not (config.reading or config.classes):
        config = config.model_copy(update={"reading": "values"})  # A converted classifier has a label too.
    meaning = decide(evidence, config)
    warnings = [*mapping.warnings, *_unused_warnings(mapping.unused), *table.warnings, *doubts.values()]
    if probe.mixes_rows(evidence.outputs, meaning.outputs):
        probe.row_by_row = True
        evidence = _evidence(description, feeder(True).run(probe.rows)[1], asked)
        meaning = decide(evidence, config)
        warnings.append("The model's answer to a row depends on the other rows in its batch, so each row is run alone.")
    if meaning.reading == "labels" and not evidence.classes:  # A rare class may be absent from the sample.
        evidence = _evidence(description, feeder(probe.row_by_row).run(table.finite_rows())[1], asked)
    signature, guesses = sign(columns, mapping.inputs, raw.names, table, evidence, meaning, config)
    facts = {
        "row_by_row": probe.row_by_row,
        "unused_inputs": mapping.unused,
        "full_row": _full_row(description, mapping),
        "column_order": mapping.order,
        "doubtful_codes": list(doubts),
        "code_columns": code_columns(description["inputs"], mapping.inputs, table.columns),
        "conversion": conversion,
    }
    signature = signature.model_copy(update=facts)
    return signature, replace(table, warnings=warnings + guesses)


def _conversion(description: Description) -> Conversion | None:
    try:
        return Conversion.model_validate_json(description["conversion"] or "")
    except ValidationError:
        return None


def _full_row(description: Description, mapping: Mapping) -> list[str]:
    fed = mapping.inputs | {name: columns or [name] for name, columns in mapping.unused.items()}
    columns = dict.fromkeys(column for each in description["inputs"] for column in fed[each["name"]])
    return list(columns) if mapping.unused else []


def _unused_warnings(unused: Collection[str]) -> list[str]:
    inputs, them = ("input", "it") if len(unused) == 1 else ("inputs", "them")
    text = f"The model's {inputs} {listed(unused)} cannot reach the explained output, so rows need not have {them}."
    return [text] if unused else []


def _evidence(description: Description, outputs: Outputs, asked: Collection[str]) -> Evidence:
    """A label's part of an output counts as an output only where the config chooses it."""
    operators = {output["name"]: output["last_operator"] for output in description["outputs"]}
    parts: dict[str, list[int]] = {}
    for name, values in outputs.items():
        if name not in operators:
            parts.setdefault(split_part(name, operators)[0], []).append(values.shape[1])
    whole = {name: values for name, values in outputs.items() if name in asked}
    return Evidence(whole, operators, description["classes"], description["is_regressor"], parts=parts)
