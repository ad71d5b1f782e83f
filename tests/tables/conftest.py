import pytest

from treestill._base.config import Config
from treestill._base.limits import Limits
from treestill._tables.column import Column
from treestill._tables.reading import read_table


@pytest.fixture
def read(tmp_path):
    """Read text, bytes or any other source. Columns are given by name, as a type or as Column's fields."""

    def read(source, config=None, limits=None, **columns):
        if isinstance(source, str | bytes):
            (tmp_path / "upload").write_bytes(source.encode() if isinstance(source, str) else source)
            source = tmp_path / "upload"
        wanted = [
            Column(name=name, **({"type": kind} if isinstance(kind, str) else kind)) for name, kind in columns.items()
        ]
        return read_table(source, wanted, Config.parse(config or {}), limits or Limits())

    return read
