"""From a black box and a table to a tree, its fidelity report and its provenance."""

import copy
import hashlib
import os
import platform
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from treestill import _convert
from treestill._attribute.preparing import Prepared, check_attribution_config, prepare_attributions
from treestill._attribute.proxy.hybrids import default_proxy_rows
from treestill._base.config import Config
from treestill._base.errors import ConfigError, DataError, LimitError
from treestill._base.limits import Limits
from treestill._blackbox.connecting import connect
from treestill._blackbox.onnx_box import reopen
from treestill._blackbox.scored_box import read_with_answers
from treestill._blackbox.signature import BlackBox, Signature
from treestill._convert.originals import library_of
from treestill._drift.histograms import histograms_of
from treestill._entry.result import Distillation, Sources
from treestill._entry.tree import Tree, frozen_of
from treestill._fit.fitting import fit_tree
from treestill._fit.growth.threads import meanwhile, one_blas_thread
from treestill._fit.positive import sign_warnings
from treestill._report.gathering import gather
from treestill._report.refits import await_all, originals_of
from treestill._report.report import fidelity_report
from treestill._report.rows import Rows, count_rows
from treestill._report.rules import read_rules
from treestill._report.shapes import FidelityReport, checked_report
from treestill._report.verdict import one_label_warnings, unchecked_findings
from treestill._tables.column import Table
from treestill._tables.groups import group_features
from treestill._tables.names import match_names
from treestill._tables.schema import FeatureGroup, Schema, describe_features, require_columns
from treestill._tree.frozen import FrozenTree

Progress = Callable[[float, str], None]
# The share of the whole job at which each stage starts and ends.
_STAGES = {
    "reading the inputs": (0.0, 0.1),
    "asking the model": (0.1, 0.2),
    "fitting the tree": (0.2, 0.5),
    "fitting the proxy": (0.5, 0.7),
    "measuring fidelity": (0.7, 0.98),
}
_LIBRARIES = ("treestill", "numpy", "scipy", "numba", "scikit-learn", "pandas", "pyarrow", "onnx", "onnxruntime")


def distill(
    model: Any = None,
    data: Any = None,
    evaluation: Any = None,
    *,
    limits: Limits | None = None,
    progress: Progress | None = None,
    base: Tree | Distillation | None = None,
    **config: Any,
) -> Distillation:
    """Distil `model`, an ONNX file, any callable or what `convert` takes, into a tree on `data`, and measure it.

    `data` and `evaluation` are data frames or table files. Fidelity is measured on `evaluation` if it is given,
    and otherwise on a share of `data` that is held out. `progress` gets the share done and the stage's name.
    `base` is the earlier result, or its tree, that `keep_shape` starts from. A result also gives its order of columns.
    Every other keyword is a config key, such as `max_leaves`. With `score_columns` there is no `model`.
    """
    if data is None:
        raise DataError("There is no table. Give it as `data`, after the model or after None.")
    report = progress or (lambda share, stage: None)
    tree = base.tree if isinstance(base, Distillation) else base
    if not isinstance(tree, Tree | None):
        raise ConfigError(f"base must be a Tree or what distill gave, not a {type(base).__name__}.")
    earlier = base.signature if isinstance(base, Distillation) else None
    if library_of(model) and not callable(model):
        model = _convert.convert(model, data, limits=limits, **config).onnx
    return run_distillation(
        model, data, evaluation, Config.parse(config), limits or Limits(), report, tree, earlier=earlier
    )


def run_distillation(
    model: Any,
    data: Any,
    evaluation: Any,
    config: Config,
    limits: Limits,
    progress: Progress,
    base: Tree | None = None,
    *,
    earlier: Signature | None = None,
    with_histograms: bool = False,
) -> Distillation:
    """`progress` is only called from this thread, and may raise to cancel."""
    stages = _Stages(progress)
    stages.start("reading the inputs")
    config = config.resolved()
    black_box, table = connect(model, data, config, limits, earlier)
    with black_box:
        signature = black_box.signature
        config = _with_the_tables_names(config, signature)
        unseen = None if evaluation is None else _read_evaluation(evaluation, signature, config, limits)
        stages.start("asking the model")
        rows = gather(black_box, table, unseen, config, stages.advance)

        stages.start("fitting the tree")
        train, holdout, reference = rows.train, rows.holdout, rows.reference
        schema, cautions = _describe(train, signature, config)
        check_attribution_config(config, schema, reference.outputs)
        groups = group_features(reference.columns, config.feature_groups)
        schema = replace(schema, groups=groups)
        rules = read_rules(config, signature, groups)

        def prepare(go_on: Callable[[float], None]) -> Prepared | None:
            if config.proxy_rows == 0:
                return None
            return prepare_attributions(reference.columns, reference.outputs, schema, black_box, config, go_on)

        with one_blas_thread(), meanwhile(prepare) as preparing:
            fitted = fit_tree(
                train.columns,
                train.outputs,
                schema,
                config,
                black_box=black_box.predict,
                progress=stages.advance,
                base=None if base is None else frozen_of(base),
                originals=originals_of(train),
            )
            stages.start("fitting the proxy")
            await_all([preparing], stages.advance)
        if prepared := preparing.result():
            cautions += prepared.attributor.cautions
        cautions += sign_warnings(fitted.tree, train.columns, train.outputs)

        stages.start("measuring fidelity")
        attributor = prepared.attributor if prepared else None
        # Refits and challengers are on the tree's own scale.
        settled = config if schema.classes else config.model_copy(update={"link": fitted.tree.document["link"]})
        report = fidelity_report(fitted, schema, settled, black_box, rows, attributor, rules, stages.advance)
        sources = Sources(prepared, _reopener(model, black_box, limits), limits, is_callable=callable(model))
        sources.histograms = histograms_of(fitted.tree, signature, attributor, rows) if with_histograms else None

    report = checked_report(
        {
            **report,
            "attributions": prepared and prepared.report,
            "never_negative": (reference.outputs >= 0).all(axis=0).tolist(),
        }
    )
    cautions += _report_warnings(report, fitted.tree, config)
    provenance = {
        "model_sha256": file_sha256(model),
        **({"conversion": signature.conversion.model_dump(exclude={"notes"})} if signature.conversion else {}),
        "data_sha256": table_sha256(data, table),
        "evaluation_sha256": None if unseen is None else table_sha256(evaluation, unseen),
        "seed": config.seed,
        "libraries": dict(library_versions()),
        "rows": {
            "data": count_rows(table),
            "evaluation": None if unseen is None else count_rows(unseen),
            "non_finite": rows.non_finite,
            "train": len(train),
            "holdout": len(holdout),
            "synthetic": fitted.synthetic_rows,
        },
        "inferred": _inferred(signature),
        "fit": fitted.settings,
    }
    progress(1.0, "done")
    unchecked = [finding.text for finding in unchecked_findings(rules, report["importance"])] if model is None else []
    warnings = list(dict.fromkeys([*unchecked, *table.warnings, *rows.warnings, *cautions]))
    tree = Tree(fitted.tree.document)
    return Distillation(
        tree,
        report,
        warnings,
        _written_out(config, signature, report, groups, prepared),
        provenance,
        signature,
        sources,
    )


def _report_warnings(report: FidelityReport, tree: FrozenTree, config: Config) -> Iterator[str]:
    if not any(report["spread"]):
        yield "The model gives the same output on every fitting row. Check that the columns are the right ones."
    if config.target and report["accuracy"] is None:
        yield f"Accuracy is not reported. {report['unavailable']['accuracy']}"
    if report["accuracy"] and "assumed" in report["accuracy"]:
        yield report["accuracy"]["assumed"]
    yield from one_label_warnings(report["holdout"] or report["train"], tree)


def _read_evaluation(evaluation: Any, signature: Signature, config: Config, limits: Limits) -> Table:
    try:
        return read_with_answers(evaluation, signature, config, limits)
    except (DataError, LimitError) as error:
        raise type(error)(f"Evaluation table: {error}", error.code) from None


def _with_the_tables_names(config: Config, signature: Signature) -> Config:
    """Match the config's features as a header is matched, so that one config fits every spelling of a table."""
    features = [column.name for column in signature.columns]
    # A config may name the column of an input that turns out not to count.
    unused = signature.unused_columns
    respelled: dict[str, Any] = {}
    for key in ("split_features", "leaf_features", "categorical"):
        if names := getattr(config, key):
            found = match_names(dict.fromkeys(names), [*features, *signature.ignored_columns])
            respelled[key] = [found.get(name, name) for name in names if found.get(name) not in unused]
            require_columns(key, respelled[key], features)
    if config.feature_groups:
        members = [name for names in config.feature_groups.values() for name in names]
        found = match_names(dict.fromkeys(members), [*features, *signature.ignored_columns])
        respelled["feature_groups"] = {
            group: [found.get(name, name) for name in names if found.get(name) not in unused]
            for group, names in config.feature_groups.items()
            if not names or any(found.get(name) not in unused for name in names)
        }
    return config.model_copy(update=respelled)


def _reopener(model: Any, black_box: BlackBox, limits: Limits) -> Callable[[], BlackBox] | None:
    """A file is read now, so that explanations are of this model whatever happens to its path."""
    if model is None:
        return None
    if callable(model):
        return partial(copy.copy, copy.copy(black_box))
    content = Path(model).read_bytes() if isinstance(model, str | os.PathLike) else model
    return partial(
        reopen, content if isinstance(content, bytes) else content.SerializeToString(), black_box.signature, limits
    )


class _Stages:
    def __init__(self, progress: Progress) -> None:
        self._progress, self._stage, self._share = progress, "", 0.0

    def start(self, stage: str) -> None:
        self._stage = stage
        self.advance(0.0)

    def advance(self, share_of_stage: float) -> None:
        start, end = _STAGES[self._stage]
        self._share = max(self._share, float(start + (end - start) * min(share_of_stage, 1.0)))
        self._progress(self._share, self._stage)


def _describe(train: Rows, signature: Signature, config: Config) -> tuple[Schema, list[str]]:
    free_text = [column.name for column in signature.columns if column.free_text]
    encoded = [column.name for column in signature.columns if column.known_levels and column.type != "text"]
    encoded += signature.code_columns
    features, warnings = describe_features(train.columns, [*(config.categorical or ()), *encoded], free_text)
    return Schema(features, signature.task, signature.classes, signature.output_names), warnings


def _inferred(signature: Signature) -> dict[str, Any]:
    hidden = {index: {"known_levels"} for index, column in enumerate(signature.columns) if column.identifiers}
    return signature.model_dump(mode="json", exclude={"columns": hidden, "conversion": True})


def _written_out(
    config: Config, signature: Signature, report: FidelityReport, groups: list[FeatureGroup], prepared: Prepared | None
) -> dict[str, Any]:
    """Return the config with what was inferred in place of null."""
    inferred = signature.model_dump(include={"inputs", "outputs", "reading", "classes"})
    if report["tolerance"] is not None and len(report["tolerance"]) == 1:
        inferred["tolerance"] = report["tolerance"][0]
    inferred["feature_groups"] = {group["name"]: group["columns"] for group in groups if len(group["columns"]) > 1}
    settings = config.model_dump(mode="json")
    if prepared is not None:
        rows = config.proxy_rows or default_proxy_rows(len(groups))  # 0 would mean no attributions at all.
        settings |= {"attribution_calls": prepared.report["calls"], "proxy_rows": rows}
    return settings | {key: value for key, value in inferred.items() if value and settings[key] is None}


@cache
def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def file_sha256(source: Any) -> str | None:
    """Return the hash of a file given by its path or its bytes, and None for anything else."""
    if isinstance(source, bytes | bytearray | memoryview):
        return hashlib.sha256(source).hexdigest()
    if not isinstance(source, str | os.PathLike) or Path(source).is_dir():
        return None
    with Path(source).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def table_sha256(source: Any, table: Table) -> str:
    """Return the hash of a table's file or, if it came from memory or a folder, of the columns that were read."""
    if (of_file := file_sha256(source)) is not None:
        return of_file
    digest = hashlib.sha256()
    for name, values in (table.extra | table.columns).items():
        digest.update(repr(name).encode())
        digest.update(pd.util.hash_array(values).tobytes())
    return digest.hexdigest()
