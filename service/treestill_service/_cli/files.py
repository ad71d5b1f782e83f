"""Reads the small files that commands are given."""

import json
import tomllib
from pathlib import Path
from typing import Any, Literal

from treestill._base import DataError


def read_document(path: Path, role: str, language: Literal["TOML", "JSON"]) -> Any:
    try:
        text = path.read_text("utf-8-sig")
        return tomllib.loads(text) if language == "TOML" else json.loads(text)
    except OSError as error:
        raise DataError(f"The {role} file {path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise DataError(f"The {role} file {path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise DataError(f"The {role} file {path} is not valid {language}: {error}.") from None


def read_settings(path: Path | None, role: str) -> Any:
    """Read a config or a gate. It is TOML, unless its name says that it is the JSON that the API takes."""
    if path is None:
        return None
    settings = read_document(path, role, "JSON" if path.suffix.lower() == ".json" else "TOML")
    if not isinstance(settings, dict):
        raise DataError(f"The {role} file {path} must hold a JSON object, in braces.")
    return settings


def read_pairs(pairs: list[str], kind: str) -> dict[str, str]:
    """Read NAME=VALUE arguments."""
    values: dict[str, str] = {}
    for name, equals, value in (pair.partition("=") for pair in pairs):
        if not equals or name in values:
            raise DataError(f"Give each {kind} once, as NAME=VALUE: {name!r:.60} is {'repeated' if equals else 'not'}.")
        values[name] = value
    return values
