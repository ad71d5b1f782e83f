"""How large an input may be, and how much a model may use."""

from dataclasses import dataclass, fields

from treestill._base.errors import ConfigError, LimitError

_MEGABYTE = 2**20
_GIGABYTE = 2**30


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Input past one of these is refused. The defaults lie above ordinary use."""

    model_bytes: int = 512 * _MEGABYTE
    table_bytes: int = _GIGABYTE  # Of the file, and of what a workbook or Parquet file unpacks to.
    table_rows: int = 5_000_000
    table_columns: int = 2_000
    instances: int = 10_000  # In one request.
    model_memory_bytes: int = 4 * _GIGABYTE  # Address space of the process that runs the model.
    model_seconds: float = 60.0  # To load the model, and then for each batch of rows.

    def __post_init__(self) -> None:
        for field in fields(self):
            if not getattr(self, field.name) > 0:
                raise ConfigError(f"The limit {field.name} must be above zero, not {getattr(self, field.name)}.")

    def check_instances(self, count: int) -> None:
        if count > self.instances:
            raise LimitError(
                f"The request has {count:,} instances, and the limit is {self.instances:,}. "
                "Send them in several requests."
            )


def size_in_words(size: float) -> str:
    """Spell a number of bytes for a message."""
    for unit, name in ((_GIGABYTE, "GB"), (_MEGABYTE, "MB"), (1024, "KB")):
        if size >= unit:
            return f"{size / unit:.4g} {name}"
    return f"{size:.0f} bytes"
