"""Turns the configs that a job's error proposes into choices, and a choice that was made back into a config."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from starlette.datastructures import QueryParams

from treestill._base import READING_WORDS, Config, listed
from treestill_service._platform.http.json_bodies import parse_json
from treestill_service._platform.problems import Problem
from treestill_service._platform.web.messages import for_people

_CONFIG_START = re.compile(r'(?<= )\{"')
_LEAD_IN = re.compile(r"(,? (as in|as with|for example with|by editing|in))? (the|this|a) config:?( for [^,]*,)? $")
_OFFER = re.compile(
    r"(?:the table offers \d+:|each of the columns|Its columns are|tables on the sheets) '(.*?)'(?:\. [A-Z]| as ')"
)
_CUT_SHORT = re.compile(r"…|' and [\d,]+ more")
_ANY_COLUMN = re.compile(r"one of the columns 0 to (\d+) alone, $")
_MOST_COLUMNS = 10
_BLANKS = ("COLUMN", "OTHER")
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


def hint_of(detail: str) -> Hint:
    found = list(_configs_in(detail))
    if not found:
        return Hint(for_people(detail))
    offered = _offered(detail)
    configs = [each for config, start, end in found for each in _meant(config, detail[:start], detail[end:], offered)]
    before, after = detail[: found[0][1]], detail[found[-1][2] :].strip()
    question = re.sub(r"\b(Set|Choose)$", "Choose one", _LEAD_IN.sub("", before).rstrip(" ,:"))
    message = f"{question.removesuffix(', set')}: see below. {after if after[:1].isupper() else ''}".strip()
    spare = len(offered) if "takes unnamed columns" in detail else 0  # The model does not say how many.
    return Hint(for_people(message), [_choice(config, spare) for config in configs], offered)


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


def _configs_in(detail: str) -> Iterator[tuple[dict[str, Any], int, int]]:
    end = 0
    for start in (match.start() for match in _CONFIG_START.finditer(detail)):
        with contextlib.suppress(ValueError, RecursionError):
            config, stop = json.JSONDecoder().raw_decode(detail, start)
            if start >= end and config.keys() <= Config.model_fields.keys():
                Config.parse(config)
                yield config, start, (end := stop)


def _meant(config: dict[str, Any], before: str, after: str, offered: list[str]) -> list[dict[str, Any]]:
    """A message may spell one config, and leave its like, or a part of it, to the words around it."""
    if "sheet" in config and offered:
        return [{"sheet": title} for title in offered]
    if columns := _ANY_COLUMN.search(before):
        output, count = config["outputs"][0].removesuffix("[0]"), min(int(columns[1]) + 1, _MOST_COLUMNS)
        return [config | {"outputs": [f"{output}[{column}]"]} for column in range(count)]
    return [config | {"classes": None} if after.startswith(" without classes") else config]


def _offered(detail: str) -> list[str]:
    """Return nothing if the message had to cut the list, or a name in it, short."""
    offer = _OFFER.search(detail)
    return offer[1].split("', '") if offer and not _CUT_SHORT.search(offer[1]) else []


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
        case {"reading": reading}:
            outputs = listed(config["outputs"], 5) if "outputs" in config else "the scores"
            return f"Explain {outputs} as {READING_WORDS[reading]}"
        case {"outputs": outputs}:
            return f"Explain {listed(outputs, 5)}"
    return "Set " + ", ".join(f"{key} to {value}" for key, value in config.items())
