"""The benchmarks that need the `benchmarks` dependency group or R, at a tiny size. Run `make test-benchmarks`."""

import runpy
import sys
from functools import partial

from benchmarks import partykit
from benchmarks.speed import __main__ as speed
from tests.benchmarks.running import run, table_rows


def test_fidelity(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["fidelity", "--cases", "college"])
    runpy.run_module("benchmarks.fidelity", run_name="__main__")
    compared, by_default = (row for row in table_rows(capsys) if row[0] == "college")
    assert float(compared[-1]) > 0
    assert float(by_default[3]) > 0.5


def test_partykit(monkeypatch, capsys):
    monkeypatch.setattr(partykit, "SHAPES", [(500, 4)])
    run(partykit)
    assert [row[0] for row in table_rows(capsys)][1:6] == ["lmtree", "slim", "guide", "mob", "ctree"]


def test_speed(monkeypatch, capsys):
    def small(table, rows, columns, seed=0):
        return table(rows // 200, min(columns, 20), seed)

    monkeypatch.setattr(speed, "table", partial(small, speed.table))
    run(speed)
    ratios = [float(row[-1]) for row in table_rows(capsys)[1:]]
    assert len(ratios) == 9
    assert min(ratios) > 0
