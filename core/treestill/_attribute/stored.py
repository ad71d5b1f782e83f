"""The attributor and the background rows as data to store: JSON and NumPy arrays, and never a pickle."""

import dataclasses
import io
import zipfile
from collections import defaultdict
from typing import Any

import numpy as np
import orjson

from treestill._attribute.attributed import Scale
from treestill._attribute.attributor import Attributor
from treestill._attribute.estimates import Calibration
from treestill._attribute.proxy.bins import ColumnBins
from treestill._attribute.proxy.model import Proxy
from treestill._attribute.walks import Background

# Format 2 adds a column's scarce bins, and a model's own trees.
PROXY_FORMAT, BACKGROUND_FORMAT = 2, 1
_FACTS = "facts"
_PARTS = ["proxy", "calibration", "ensemble"]


def dump_attributor(attributor: Attributor) -> bytes:
    facts = _fields(attributor)
    parts = {name: _fields(facts.pop(name)) for name in _PARTS if name in facts}
    facts |= {"bins": [*map(_fields, parts["proxy"].pop("bins"))], "groups": parts["proxy"].pop("groups")}
    if ensemble := parts.get("ensemble"):
        parts["grid"], parts["own"] = _fields(ensemble.pop("grid")), {"stand_ins": facts.pop("stand_ins")}
        facts["grid"] = {name: parts["grid"].pop(name) for name in ("names", "levels")}
        facts["ensemble"] = {name: ensemble.pop(name) for name in ("link", "rows", "scale")}
    arrays = {f"{owner}.{name}": array for owner, own in parts.items() for name, array in own.items()}
    content = io.BytesIO()
    with zipfile.ZipFile(
        content, "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:  # NumPy's level is far slower.
        for name, array in (arrays | {_FACTS: np.frombuffer(orjson.dumps(facts), np.uint8)}).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return content.getvalue()


def load_attributor(content: bytes) -> Attributor:
    arrays: dict[str, dict[str, Any]] = defaultdict(dict)
    with np.load(io.BytesIO(content), allow_pickle=False) as stored:
        for name in stored:
            arrays[name.partition(".")[0]][name.partition(".")[2]] = stored[name]
    facts = orjson.loads(arrays[_FACTS][""].tobytes())
    bins = [ColumnBins(**column) for column in facts.pop("bins")]
    facts["proxy"] = Proxy(bins=bins, groups=facts.pop("groups"), **arrays["proxy"])
    facts |= {"calibration": Calibration(**arrays["calibration"]), "scale": Scale(**facts["scale"])}
    if "ensemble" not in facts:
        return Attributor(**facts)
    from treestill._attribute.ensemble.attributor import EnsembleAttributor  # Only these need the compiler.
    from treestill._attribute.ensemble.model import Ensemble, Grid

    parts = facts["ensemble"] | {"scale": facts["scale"], "grid": Grid(**facts.pop("grid"), **arrays["grid"])}
    return EnsembleAttributor(**facts | {"ensemble": Ensemble(**parts, **arrays["ensemble"])}, **arrays["own"])


def dump_background(background: Background) -> bytes:
    columns = [
        {"name": name, "is_number": cells.dtype != object, "cells": cells.tolist()}
        for name, cells in background.columns.items()
    ]
    return orjson.dumps({"columns": columns, "scores": background.scores.tolist()})


def load_background(content: bytes) -> Background:
    stored = orjson.loads(content)
    columns = {
        column["name"]: np.array(column["cells"], np.float64 if column["is_number"] else object)
        for column in stored["columns"]
    }
    return Background(columns, np.array(stored["scores"]))


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
