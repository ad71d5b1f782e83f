"""What several commands share: flags, small files and exit statuses. A flag falls back on its TREESTILL_ variable."""

import json
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from treestill._base import DataError

if TYPE_CHECKING:
    from treestill_service._platform.settings import Settings
    from treestill_service.client import Client

CHECK_FAILED = 1
COULD_NOT_RUN = 2
Name = Annotated[str, Argument(help="The model's name.")]
Host = Annotated[str | None, Option(help="Address to listen on.", envvar="TREESTILL_HOST", show_default="127.0.0.1")]
# Only `Settings` reads this twin, since Kubernetes may have filled it with an address.
Port = Annotated[int | None, Option(help="Port to listen on, or TREESTILL_PORT.", show_default="8000")]
DataDir = Annotated[
    Path | None,
    Option(help="Where the SQLite database is kept.", envvar="TREESTILL_DATA_DIR", show_default="treestill-data"),
]
DatabaseUrl = Annotated[
    str | None, Option(help="A postgresql:// URL, in place of SQLite.", envvar="TREESTILL_DATABASE_URL")
]
Workers = Annotated[int | None, Option(help="Jobs to run at a time.", envvar="TREESTILL_WORKERS", show_default="1")]
PulseFile = Annotated[
    Path | None, Option(help="Touch this file while the database answers.", envvar="TREESTILL_PULSE_FILE")
]
Url = Annotated[
    str | None, Option(help="The server's address.", envvar="TREESTILL_URL", show_default="http://127.0.0.1:8000")
]
ApiKey = Annotated[str | None, Option(help="A key, if the server has keys.", envvar="TREESTILL_API_KEY")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.", envvar="TREESTILL_JSON")]


def connect(url: str | None, api_key: str | None) -> "Client":
    from treestill_service.client import Client

    return Client(url, api_key)


def load_settings(**flags: Any) -> "Settings":
    from treestill_service._platform.settings import Settings

    return Settings.load(**flags)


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
