"""Tells which library a model is from, without loading any."""

import os
from pathlib import Path
from typing import Any

from treestill._base.errors import ModelError

LIBRARIES = {"lightgbm": "LightGBM", "xgboost": "XGBoost", "catboost": "CatBoost", "sklearn": "scikit-learn"}


def library_of(model: Any) -> str | None:
    """Return the module that can open this file or that made this object. ONNX has none, and nor has a pickle."""
    if not isinstance(model, str | os.PathLike):
        modules = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
        return next((name for name in LIBRARIES if name in modules), None)
    try:
        with Path(model).open("rb") as file:
            start = file.read(4096).lstrip()
    except (OSError, ValueError):
        return None
    if start.startswith((b"tree\n", b"tree\r")):
        return "lightgbm"
    if start.startswith(b"CBM1") or (start.startswith(b"{") and b'"features_info"' in start):
        return "catboost"
    return "xgboost" if start.startswith(b"{") and b"learner" in start else None


def unconvertible(what: str) -> ModelError:
    cure = "Score a table with the model, and distil that with the config key 'score_columns'."
    other = "In Python, treestill.distill also takes its predict method, and then gives the model's own reasons."
    return ModelError(f"{what} cannot be converted to ONNX. {cure} {other}", "not_convertible")
