"""Column types that behave alike on SQLite and Postgres, and the columns that many tables have."""

import json
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from treestill_service._platform.access.principals import Principal, expression_for

# Compared byte by byte, so that both databases sort alike whatever the locale.
Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
# SQLite numbers rows only through a column of this exact type.
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


class Moment(sa.TypeDecorator[datetime]):
    """A time with its zone. SQLite keeps no zone, so everything is stored in UTC."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        if value is not None and value.tzinfo is None:
            raise ValueError("A time without a zone cannot be stored.")
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Json(sa.TypeDecorator[Any]):
    """JSON as text. JSONB would reorder keys, respell numbers and refuse a NUL in a string."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else json.dumps(value, allow_nan=False, separators=(",", ":"))

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else json.loads(value)


def required(name: str, *definition: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, *definition, nullable=False, **options)


def authorship() -> list[sa.Column[Any]]:
    return [required("created_at", Moment), sa.Column("created_by", sa.Text)]


def version_reference(**options: Any) -> sa.Column[Any]:
    return required("version_id", Serial, sa.ForeignKey("versions.id"), **options)


def visible_to(principal: Principal, model: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
    """Return the condition that keeps a list to a principal's models."""
    return sa.and_(sa.true(), *(_matches(model, patterns) for patterns in principal.limits))


def _matches(model: sa.ColumnElement[Any], patterns: frozenset[str]) -> sa.ColumnElement[bool]:
    """Whole names can use an index. SQLite's LIKE would ignore case."""
    return model.regexp_match(expression_for(patterns)) if "*" in "".join(patterns) else model.in_(patterns)
