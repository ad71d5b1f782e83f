"""Times, and ids that sort by time, so that one index serves look-up, order and time ranges."""

import os
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def now() -> datetime:
    return datetime.now(UTC)


def timestamp(moment: datetime) -> str:
    """Spell a time as every response does: RFC 3339, in UTC."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def new_ids(moment: datetime, count: int) -> list[str]:
    """Return `count` ascending ids: the time in microseconds, 48 random bits, and a position."""
    stem = id_floor(moment) + os.urandom(6).hex()
    return [f"{stem}{position:06x}" for position in range(count)]


def new_id(moment: datetime) -> str:
    return new_ids(moment, 1)[0]


def new_id_above(last: str | None, moment: datetime) -> str:
    """Return an id that sorts after `last`, even if the clock that made that one was ahead."""
    return new_id(max(moment, _EPOCH + (int((last or "0")[:14], 16) + 1) * _MICROSECOND))


def id_after(first: str, position: int) -> str:
    """Return the id at this position among those that were made together with `first`."""
    return f"{first[:-6]}{position:06x}"


def position_in(made_together: str) -> int:
    return int(made_together[-6:], 16)


def id_floor(moment: datetime) -> str:
    """Return a string above every id made before `moment`, and below every other."""
    return f"{min(max((moment - _EPOCH) // _MICROSECOND, 0), 16**14 - 1):014x}"


def moment_of(record_id: str) -> datetime:
    return _EPOCH + int(record_id[:14], 16) * _MICROSECOND


def hour_of(record_id: str) -> int:
    """Return the hour in which an id was made, counted from 1970."""
    return int(record_id[:14], 16) * _MICROSECOND // timedelta(hours=1)
