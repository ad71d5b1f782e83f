"""Opens a file as text, in UTF-8 or the config's encoding."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from treestill._base.errors import ConfigError, DataError
from treestill._base.wording import pasteable, quoted

ENCODING_CURE = (
    f"Save it as UTF-8 (in Excel, 'CSV UTF-8'), or name its encoding in the config: {pasteable(encoding='cp1252')} "
    f"for Excel's CSV in Western Europe and the Americas, {pasteable(encoding='utf-16')} for its 'Unicode Text'."
)


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """Yield the file's text after any byte order mark."""
    try:
        file = path.open(encoding=encoding or "utf-8", newline="")
    except (LookupError, ValueError):
        raise ConfigError(
            f"Config key 'encoding': {quoted(encoding)} is not a text encoding. Use a name such as 'cp1252'."
        ) from None
    with file:
        try:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
        except UnicodeError as error:
            raise DataError(f"The table is not {encoding or 'UTF-8'} text{_cause(error)}. {ENCODING_CURE}") from None


def _cause(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return ""
    return f": the byte 0x{error.object[error.start]:02x} cannot be decoded"
