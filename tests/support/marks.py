"""A test runs on SQLite alone, unless it concerns storage or concurrency and says so with one of these."""

import pytest

on_both_databases = pytest.mark.databases("sqlite", "postgres")
on_postgres = pytest.mark.databases("postgres")
on_sqlite = pytest.mark.databases("sqlite")  # Never anywhere else, whatever TREESTILL_TEST_DATABASES says.
