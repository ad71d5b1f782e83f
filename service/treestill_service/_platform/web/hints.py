"""Turns the configs that a job's error proposes into choices, and a choice that was made back into a config."""

import contextlib
import json
import re
from dataclasses import dataclass, field
from typing import Any

from starlette.datastructures import QueryParams

from treestill._base import READING_WORDS, listed
from treestill_service._platform.http.json_bodies import parse_json
from treestill_service._platform.jobs.shapes import JobError
from treestill_service._platform.problems import Problem

_MOST_OFFERED = 100
_BLANKS = ("COLUMN", "OTHER")
_CURE = re.compile(r"config (\{\".*\})")
_WORDS = {
    "cp1252": "Excel’s CSV in Western Europe and the Americas (cp1252)",
    "utf-16": "Excel’s Unicode Text (UTF-16)",
    ".": "a point: 1.500 is one and a half",
    ",": "a comma: 1,500 is one and a half",
}


@dataclass(frozen=True)
class Choice:
    """`lists` are names that only the user can confirm: the values to start from, under each list's heading."""

    words: str
    config: dict[str, Any]
    lists: dict[str, list[str]] = field(default_factory=dict)

    @property
    def as_json(self) -> str:
        return json.dumps(self.config)


@dataclass(frozen=True)
class Hint:
    """`offered` are the names that the lists may hold. Where there are none, they are typed."""

    message: str
    choices: list[Choice] = field(default_factory=list)
    offered: list[str] = field(default_factory=list)


def hint_of(error: JobError) -> Hint:
    """An error without choices, as all were that an earlier release stored, is shown whole."""
    offered = error.offered if len(error.offered) <= _MOST_OFFERED else []
    choices = [_choice(config, len(offered) if error.any_width else 0) for config in error.choices]
    return Hint((choices and error.cause) or error.detail, choices, offered)


def hint_in(warning: str, features: list[str]) -> Hint | None:
    """A version's warnings are stored as text. One that tells of a guess spells the config that would settle it."""
    # A column's name may only look like one.
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
        opening, spelt, ending = _CURE.split(warning)
        offered = features if spelt.startswith('{"inputs"') and len(features) <= _MOST_OFFERED else []
        choice = _choice(json.loads(spelt), len(offered) if '"COLUMN"' in spelt else 0)
        message = f"{opening}config below{'' if ending.startswith(')') else '.'}{ending}"
        return Hint(message, [choice], offered)
    return None


def chosen_config(query: QueryParams) -> dict[str, Any]:
    """Read what a choice's form has sent."""
    config = parse_json(query.get("choice", "{}").encode(), "The choice")
    if not isinstance(config, dict) or not isinstance(config.get("inputs", {}), dict):
        raise Problem(422, "invalid_request", "That is not one of the choices. Go back, and choose again.")

    def names(position: int) -> list[str]:
        return [name for name in query.getlist(f"list-{position}") if name]

    if "inputs" in config:
        return config | {"inputs": {name: names(position) for position, name in enumerate(config["inputs"])}}
    return config | {"classes": names(0)} if config.get("classes") else config


def _choice(config: dict[str, Any], spare: int) -> Choice:
    def boxes(names: list[Any]) -> list[str]:
        return ["" if name in _BLANKS else str(name) for name in names] + [""] * (spare - len(names))

    if "inputs" in config:
        lists = {}
        for name, columns in config["inputs"].items():
            fields = boxes(columns)
            lists[f"The {'columns that feed' if fields[1:] else 'column that feeds'} '{name}'"] = fields
        return Choice("Use these columns", config, lists)
    if config.get("classes"):
        return Choice("Use these classes", config, {"The classes": [*boxes(config["classes"]), "", ""]})
    return Choice(_in_words(config), config)


def _in_words(config: dict[str, Any]) -> str:
    match config:
        case {"sheet": title}:
            return f"Read the sheet '{title}'"
        case {"encoding": name}:
            return f"Read it as {_WORDS.get(name, name)}"
        case {"decimal": mark}:
            return f"The decimal mark is {_WORDS[mark]}"
        case {"levels": levels}:
            return " ".join(f"In '{name}', the codes from 0 stand for {', '.join(own)}" for name, own in levels.items())
        case {"confirmed_export": _}:
            return "Production runs this very file: explain it as it is"
        case {"reading": reading}:
            outputs = listed(config["outputs"], 5) if "outputs" in config else "the scores"
            return f"Explain {outputs} as {READING_WORDS[reading]}"
        case {"outputs": outputs}:
            return f"Explain {listed(outputs, 5)}"
    return "Set " + ", ".join(f"{key} to {value}" for key, value in config.items())
