"""Each benchmark at a tiny size, so that none rots. Those that need a peer installed are in `check_with_peers.py`."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from benchmarks import additive, bodies, drift, rates, soak
from benchmarks.load import __main__ as load
from benchmarks.load import batches, bench
from benchmarks.study import __main__ as study
from tests.benchmarks.running import run, table_rows
from tests.support import samples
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
    run(drift, "--checks", "1")
    assert [row[2] for row in table_rows(capsys) if row[1] == "200"] == ["0 of 1"] * 2


@pytest.fixture
def tiny_load(monkeypatch, postgres_url):
    """One bench stands for every bench, the peer's too."""
    monkeypatch.setattr(bench, "CONFIG", samples.QUICK | {"max_leaves": 2, "proxy_rows": 300})
    with bench.set_up() as shared:
        del shared.rows[20:]
        for module in (load, batches):
            monkeypatch.setattr(module, "set_up", lambda *_: contextlib.nullcontext(shared))
        yield


def test_load(monkeypatch, capsys, tiny_load):
    sizes = {"ROUNDS": 1, "SECONDS": 0.05, "WARM_UP": 5, "REQUESTS": 10, "FEW": 10, "MANY": 20}
    for name, value in sizes.items():
        monkeypatch.setattr(load, name, value)
    sizes = {"ROUNDS": 1, "ROWS": 100, "SINGLES": 2, "LARGE_REQUEST": 20, "FEW": 20, "MANY": 40}
    for name, value in sizes.items():
        monkeypatch.setattr(batches, name, value)
    monkeypatch.setattr(batches, "LATENCY_SECONDS", 0.01)
    load.main(["audit"])  # The other parts leave records that are in no journal.
    run(batches, "request_memory", "disk", "rate", "singles", "memory")
    monkeypatch.setattr(batches, "FEW", 5000)
    run(batches, "latency")
    load.main(["rates", "latency", "memory", "journal", "look_up"])
    ratios = [float(row[1].rstrip("×")) for row in table_rows(capsys) if row[0] != "Ratio"]
    assert (len(ratios), min(ratios) >= 0) == (18, True)


def test_rates(capsys):
    rates.main(trials=2, count=2000)
    printed = capsys.readouterr().out
    assert len(printed.splitlines()) == 21
    assert "nan" not in printed


@pytest.mark.usefixtures("postgres_url")
def test_soak(monkeypatch):
    monkeypatch.setattr(soak, "BATCH_ROWS", 100)
    monkeypatch.setattr(soak, "main", partial(soak.main, kills=1))
    assert run(soak)


def test_study(monkeypatch, capsys):
    monkeypatch.setattr(study, "ProcessPoolExecutor", ThreadPoolExecutor)
    monkeypatch.setattr(study, "PUBLISHED", study.PUBLISHED.head(2))
    run(study, "--runs", "2")
    assert [row[0] for row in table_rows(capsys)] == ["algorithm", *study.PUBLISHED.algorithm]
