"""Makes the ONNX graphs that may stand for a model, each beside a way to ask the original."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from onnx import ModelProto
from scipy.sparse import issparse
from sklearn.pipeline import Pipeline

from treestill._base.errors import ConfigError
from treestill._base.wording import listed
from treestill._blackbox.onnx_box import as_codes
from treestill._convert.ensemble import Ensemble, graph_of, level_names
from treestill._convert.from_catboost import read_catboost
from treestill._convert.from_lightgbm import read_lightgbm
from treestill._convert.from_sklearn import export_sklearn, text_imputers
from treestill._convert.from_xgboost import read_xgboost
from treestill._convert.originals import library_of, unconvertible


@dataclass(frozen=True)
class Asked:
    cells_of: Callable[[list[str]], pd.DataFrame]  # The table's columns of these names, where it has them.
    columns: list[str] | None
    output: str
    offset: bool | None


@dataclass(frozen=True)
class Export:
    model: ModelProto
    output: str  # The one that `original` answers for.
    original: Callable[[list[Any]], Any]  # It takes the columns in the order of the graph's inputs.
    takes_gaps: bool = False
    is_label: bool = False
    notes: list[str] = field(default_factory=list)


def exports(model: Any, asked: Asked) -> Iterator[Callable[[], Export]]:
    """Yield the ways to export it, the best first."""
    while isinstance(model, Pipeline) and len(model) == 1:
        model = model[0]
    model = getattr(model, "best_estimator_", model)
    if library_of(model) != "sklearn":
        yield partial(_of_ensemble, model, asked)
    elif isinstance(model, Pipeline):
        # Trees cut at or between the values that they saw, so a scaler that rounds otherwise would move rows.
        make = _of_estimator if library_of(model[-1]) == "sklearn" else _of_pipeline
        yield from (partial(make, model, asked, dtype) for dtype in (np.float64, np.float32))
    else:
        yield from (partial(_of_estimator, model, asked, dtype) for dtype in (np.float32, np.float64))


def _read(model: Any, asked: Asked) -> Ensemble:
    match library_of(model):
        case "lightgbm":
            return read_lightgbm(model, asked.cells_of)
        case "xgboost":
            return read_xgboost(model, asked.offset, asked.cells_of)
        case "catboost":
            return read_catboost(model, asked.columns, asked.cells_of)
    raise unconvertible(f"A {type(model).__name__}")


def _of_ensemble(model: Any, asked: Asked) -> Export:
    ensemble = _read(model, asked)
    if asked.columns and not ensemble.names:
        if not len(asked.columns) == len(set(asked.columns)) == ensemble.width:
            raise ConfigError(f"The model takes {ensemble.width} columns. Name each once, not {listed(asked.columns)}.")
        ensemble.names = asked.columns

    def original(columns: list[Any]) -> Any:
        for at, blank in ensemble.blanks.items():
            columns[at] = np.where(pd.isna(columns[at]), blank, columns[at])
        coded = {at: as_codes(columns[at], level_names(levels)) for at, levels in ensemble.levels.items()}
        return ensemble.predict(np.column_stack([coded.get(at, cells) for at, cells in enumerate(columns)]))

    graph = graph_of(ensemble, asked.output)
    return Export(graph, graph.graph.output[0].name, original, takes_gaps=True, notes=ensemble.notes)


def _of_pipeline(model: Any, asked: Asked, dtype: type) -> Export:
    ensemble, (names, texts) = _read(model[-1], asked), _columns(model, asked)
    if ensemble.levels:
        raise unconvertible("A pipeline that hands categories to its last step")
    sample = asked.cells_of(names)[:1] if names else np.ones((1, model.n_features_in_))
    if library_of(model[-1]) == "xgboost" and issparse(model[:-1].transform(sample)):
        ensemble = replace(ensemble, missing=dict.fromkeys(range(ensemble.width), 0.0))  # As it learnt them.
    graph = graph_of(ensemble, asked.output, export_sklearn(model[:-1], names, texts, dtype, "treestill/prepared"))

    def original(columns: list[Any]) -> Any:
        rows = _as_trained(model, columns)
        if ensemble.notes:  # The pipeline's own predict knows nothing of an offset.
            return ensemble.predict(model[:-1].transform(rows))
        return model.predict_proba(rows) if ensemble.classes else model.predict(rows)

    return Export(graph, graph.graph.output[0].name, original, notes=ensemble.notes)


def _of_estimator(model: Any, asked: Asked, dtype: type) -> Export:
    graph = export_sklearn(model, *_columns(model, asked), dtype, asked.output)
    has_scores = hasattr(model, "predict_proba")
    predict, outputs = model.predict_proba if has_scores else model.predict, graph.graph.output
    is_label = not has_scores and hasattr(model, "classes_")
    name = outputs[-1 if has_scores else 0].name
    return Export(graph, name, lambda columns: predict(_as_trained(model, columns)), is_label=is_label)


def _columns(model: Any, asked: Asked) -> tuple[list[str] | None, list[str]]:
    """Return a scikit-learn model's columns, and those of them that hold text."""
    names = [*getattr(model, "feature_names_in_", asked.columns or ())]
    return names or None, [name for name, cells in asked.cells_of(names).items() if cells.dtype == object]


def _as_trained(model: Any, columns: list[Any]) -> Any:
    blank = next((imputer.missing_values for imputer in text_imputers(model)), np.nan)
    frame = pd.DataFrame(
        {
            at: pd.Series(np.where(pd.isna(cells), blank, cells), dtype=object) if cells.dtype == object else cells
            for at, cells in enumerate(columns)
        }
    )
    return frame.set_axis(model.feature_names_in_, axis=1) if hasattr(model, "feature_names_in_") else frame.to_numpy()
