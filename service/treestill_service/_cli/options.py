"""Flags that several commands share. One that is left out falls back on its TREESTILL_* twin, through `Settings`."""

from pathlib import Path
from typing import Annotated

from typer import Option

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
