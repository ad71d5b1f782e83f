"""The errors that Treestill raises. Each message names the cause and, where there is one, the cure."""

from typing import Any

NO_MODEL_FILE = "This version was distilled from scores in a table, with no model file to ask."


class TreestillError(Exception):
    """Base of every error raised on purpose. `code` and `fields` are stable: the service sends them to its clients."""

    code = "error"

    def __init__(self, message: str, code: str | None = None, **fields: Any) -> None:
        super().__init__(message)
        self.fields = fields
        if code is not None:
            self.code = code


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
