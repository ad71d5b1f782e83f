"""The service's settings. Each is read from the environment as TREESTILL_ and its name in capitals."""

import contextlib
import re
import tomllib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ByteSize, Field, HttpUrl, PositiveFloat, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from treestill._base import ConfigError, Limits

Size = Annotated[ByteSize, Field(gt=0)]

_DEFAULT = Limits()

_PORT = 8000


def _unless_a_link(port: Any) -> Any:
    """Kubernetes sets TREESTILL_PORT to the address of any Service that is named treestill."""
    return _PORT if str(port).startswith("tcp://") else port


def _as_prefix(path: str) -> str:
    prefix = f"/{path.strip('/')}".rstrip("/")
    if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", prefix, re.ASCII):
        raise ValueError("give a plain path, such as /explain")
    return prefix


class Settings(BaseSettings):
    """docs/operations.md describes each setting."""

    model_config = SettingsConfigDict(env_prefix="TREESTILL_", env_ignore_empty=True, frozen=True, allow_inf_nan=False)

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535), BeforeValidator(_unless_a_link)] = _PORT
    root_path: Annotated[str, BeforeValidator(_as_prefix)] = ""
    data_dir: Path = Path("treestill-data")
    database_url: SecretStr | None = None
    query_seconds: PositiveFloat = 60
    workers: int = Field(1, ge=0)
    pulse_file: Path | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["auto", "json", "text"] = "auto"

    oidc_file: Path | None = None
    webhooks_file: Path | None = None
    public_url: HttpUrl | None = None
    signing_key: SecretStr | None = None
    signing_key_file: Path | None = None

    max_model_bytes: Size = ByteSize(_DEFAULT.model_bytes)
    max_table_bytes: Size = ByteSize(_DEFAULT.table_bytes)
    max_table_rows: PositiveInt = _DEFAULT.table_rows
    max_table_columns: PositiveInt = _DEFAULT.table_columns
    max_instances: PositiveInt = _DEFAULT.instances
    max_request_bytes: Size = ByteSize(128 * 2**20)
    max_request_values: PositiveInt = 10_000_000
    max_text_characters: PositiveInt = 100_000
    max_connections: PositiveInt = 4096
    client_seconds: PositiveFloat = 30
    max_queued_jobs: PositiveInt = 100
    model_memory_bytes: Size = ByteSize(_DEFAULT.model_memory_bytes)
    model_seconds: PositiveFloat = _DEFAULT.model_seconds

    job_seconds: PositiveFloat = 3600
    job_attempts: PositiveInt = 3
    job_silence_seconds: PositiveFloat = 10
    drain_seconds: float = Field(20, ge=0)
    upload_grace_seconds: PositiveFloat = 600

    cached_trees: PositiveInt = 128
    cached_proxy_bytes: Size = ByteSize(256 * 2**20)
    max_request_calls: PositiveInt = 2_000_000
    live_models: PositiveInt = 8
    analyses: PositiveInt = 2
    analysis_seconds: PositiveFloat = 600
    drift_seconds: float = Field(5, ge=0)

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """Read the environment, letting each flag that is not None override its twin."""
        try:
            return cls(**{name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            faults = (f"Setting TREESTILL_{str(fault['loc'][0]).upper()}: {fault['msg']}." for fault in error.errors())
            raise ConfigError(" ".join(faults)) from None

    @cached_property
    def limits(self) -> Limits:
        return Limits(
            model_bytes=int(self.max_model_bytes),
            table_bytes=int(self.max_table_bytes),
            table_rows=self.max_table_rows,
            table_columns=self.max_table_columns,
            instances=self.max_instances,
            model_memory_bytes=int(self.model_memory_bytes),
            model_seconds=self.model_seconds,
        )


@contextlib.contextmanager
def operators_file(setting: str, path: Path) -> Iterator[dict[str, Any]]:
    """Yield the TOML file that a setting names, to be checked. No error quotes a value, which may be a secret."""
    try:
        yield tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        faults = error.errors() if isinstance(error, ValidationError) else []
        cause = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in faults) or error
        raise ConfigError(f"TREESTILL_{setting}, {path}, cannot be used: {cause}.") from None


def variable_of(limit: str) -> str:
    """Name the variable that an operator sets for a field of `Limits`."""
    setting = limit if limit in Settings.model_fields else f"max_{limit}"
    return f"TREESTILL_{setting.upper()}"
