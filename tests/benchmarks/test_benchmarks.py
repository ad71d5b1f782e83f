"""Each benchmark at a tiny size, so that none rots. Those that need a peer installed are in `check_with_peers.py`."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from benchmarks import additive, bodies, drift, rates, soak
from benchmarks.study import __main__ as study
from tests.benchmarks.running import run, table_rows
from tests.support.deployment import Deployment


def test_additive(monkeypatch, capsys):
    monkeypatch.setattr(additive, "EXPECTED", {"iris": additive.EXPECTED["iris"]})
    run(additive)
    assert [row[0] for row in table_rows(capsys)] == ["Data", "iris"]


def test_bodies(monkeypatch, capsys):
    monkeypatch.setattr(bodies, "Deployment", partial(Deployment, forks=True))
    monkeypatch.setattr(bodies, "ROWS", 10)
    monkeypatch.setattr(bodies, "WIDE", bodies.WIDE.iloc[:200, :3])
    run(bodies, "10,000")
    assert [row[2] for row in table_rows(capsys)] == ["Status", "422", "200"]


def test_drift(capsys):
    run(drift, "--checks", "1", "--years", "1", "--nights", "3")
    assert [row[2] for row in table_rows(capsys) if row[1] == "200"] == ["0 of 1"] * 2


def test_rates(capsys):
    rates.main(trials=2, count=2000)
    printed = capsys.readouterr().out
    assert len(printed.splitlines()) == 21
    assert "nan" not in printed


@pytest.mark.usefixtures("postgres_url")
def test_soak(monkeypatch):
    monkeypatch.setattr(soak, "BATCH_ROWS", 100)
    monkeypatch.setattr(soak, "STALL_SECONDS", [3])
    assert run(soak, "1")


def test_study(monkeypatch, capsys):
    monkeypatch.setattr(study, "ProcessPoolExecutor", ThreadPoolExecutor)
    monkeypatch.setattr(study, "PUBLISHED", study.PUBLISHED.head(2))
    run(study, "--runs", "2")
    assert [row[0] for row in table_rows(capsys)] == ["algorithm", *study.PUBLISHED.algorithm]
