"""The attributor and the background rows as data to store: JSON and NumPy arrays, and never a pickle."""

import dataclasses
import io
from typing import Any

import numpy as np
import orjson

from treestill._attribute.attributed import Scale
from treestill._attribute.attributor import Attributor
from treestill._attribute.estimates import Calibration
from treestill._attribute.proxy.bins import ColumnBins
from treestill._attribute.proxy.model import Proxy
from treestill._attribute.walks import Background

PROXY_FORMAT = BACKGROUND_FORMAT = 1
_FACTS = "facts"


def dump_attributor(attributor: Attributor) -> bytes:
    facts = _fields(attributor)
    proxy, calibration = _fields(facts.pop("proxy")), _fields(facts.pop("calibration"))
    facts |= {"bins": [*map(_fields, proxy.pop("bins"))], "groups": proxy.pop("groups")}
    arrays = {f"proxy.{name}": array for name, array in proxy.items()}
    arrays |= {f"calibration.{name}": array for name, array in calibration.items()}
    content = io.BytesIO()
    np.savez_compressed(content, allow_pickle=False, **arrays, **{_FACTS: np.frombuffer(orjson.dumps(facts), np.uint8)})
    return content.getvalue()


def load_attributor(content: bytes) -> Attributor:
    with np.load(io.BytesIO(content), allow_pickle=False) as stored:
        facts = orjson.loads(stored[_FACTS].tobytes())
        arrays = {
            owner: {name.partition(".")[2]: stored[name] for name in stored if name.startswith(f"{owner}.")}
            for owner in ("proxy", "calibration")
        }
    proxy = Proxy(
        bins=[ColumnBins(**column) for column in facts.pop("bins")], groups=facts.pop("groups"), **arrays["proxy"]
    )
    return Attributor(
        proxy=proxy, calibration=Calibration(**arrays["calibration"]), scale=Scale(**facts.pop("scale")), **facts
    )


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
