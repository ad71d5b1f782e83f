"""The errors that Treestill raises. Each message names the cause and, where there is one, the cure."""

from collections.abc import Callable, Iterable
from typing import Any

from treestill._base.wording import pasteable

_CONFIGS_SPELT = 2
NO_MODEL_FILE = "This version was distilled from scores in a table, with no model file to ask."


class TreestillError(Exception):
    """Base of every error raised on purpose. `code` and `fields` are stable: the service sends them to its clients.

    A `cure` is advice that only a program can follow, such as a config to send. It ends the message, and a page shows
    the `cause` without it. `choices` are configs that would settle the matter, and `offered` the columns that they
    may name. A `limit` names the field of `Limits` that could be raised, and ends the message's last sentence.
    """

    code = "error"

    def __init__(self, message: str, code: str | None = None, **fields: Any) -> None:
        self.fields = ({"cause": message} if fields.get("cure") else {}) | fields
        self._opening = message
        super().__init__(self.worded("the limit {}".format))
        if code is not None:
            self.code = code

    def worded(self, name_limit: Callable[[str], str]) -> str:
        """Return the message for a reader who knows the limits by other names."""
        if limit := self.fields.get("limit"):
            return f"{self._opening}, or raise {name_limit(limit)}."
        return f"{self._opening} {cure}" if (cure := self.fields.get("cure")) else self._opening


def proposing(*configs: dict[str, Any], offered: Iterable[str] = ()) -> dict[str, Any]:
    """Return the fields of an error that one of these configs would settle, once its blanks are filled in."""
    cure = f"Use a config such as {' or '.join(pasteable(**config) for config in configs[:_CONFIGS_SPELT])}"
    return {"cure": cure, "choices": [*configs], "offered": [*offered]} if configs else {}


class ConfigError(TreestillError, ValueError):
    """A setting is unknown, out of range, needed but absent, or at odds with another."""

    code = "invalid_config"


class DataError(TreestillError, ValueError):
    """A table or a row cannot be read without guessing."""

    code = "invalid_data"


class ModelError(TreestillError):
    """The black box cannot be loaded or run."""

    code = "invalid_model"


class LimitError(TreestillError):
    """An input is past one of the stated limits."""

    code = "limit_exceeded"


class TreeFormatError(TreestillError, ValueError):
    """A document is not a valid tree."""

    code = "invalid_tree"
