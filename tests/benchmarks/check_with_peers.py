"""The benchmarks that run beside a peer, at a tiny size. Run `make test-benchmarks`."""

import contextlib
import runpy
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import shap
from skl2onnx import to_onnx

from benchmarks import ensembles, partykit
from benchmarks.load import __main__ as load
from benchmarks.load import batches, bench
from benchmarks.reasons import attributions, counterfactuals
from benchmarks.speed import __main__ as speed
from tests.attribute.test_ensembles import QUICK, SMALL, Forest, figures
from tests.benchmarks.running import run, table_rows
from tests.support import samples
from treestill import distill


def test_fidelity(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["fidelity", "--cases", "college"])
    runpy.run_module("benchmarks.fidelity", run_name="__main__")
    header, college, _ = table_rows(capsys)
    assert float(college[-1]) > 0
    assert float(college[header.index("Default")]) < 0.5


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


def test_reasons(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["reasons", "--cases", "mortgages"])
    for module in (attributions, counterfactuals):
        monkeypatch.setattr(module, "ROWS", 1)
    monkeypatch.setattr(attributions, "TRUE_PAIRS", 100)
    runpy.run_module("benchmarks.reasons", run_name="__main__")
    assert [row[0] for row in table_rows(capsys)] == ["Case", "mortgages", "median"] * 2


def test_ensembles(monkeypatch, capsys):
    cases = {library: (library, 10, 3, 5) for library in ("lightgbm", "xgboost", "catboost")}
    for name, value in {"CASES": cases, "REFERENCE_ROWS": 300, "FEW": 3, "MANY": 20, "TRUE_WALKS": 512}.items():
        monkeypatch.setattr(ensembles, name, value)
    run(ensembles)
    assert [float(row[-2]) < 0.02 for row in table_rows(capsys)[1:]] == [True] * 4


def test_values_are_shaps_against_the_same_background():
    rows = np.random.default_rng(0).normal(size=(90, 24)).astype("float32")
    forest = Forest(**SMALL, max_features=4).fit(rows, np.sin(rows).sum(axis=1))
    frame = pd.DataFrame(rows).add_prefix("x")
    model = to_onnx(forest, rows[:1])
    result = distill(model.SerializeToString(), frame, **QUICK, inputs={"X": list(frame)})
    theirs = shap.TreeExplainer(forest, rows, feature_perturbation="interventional").shap_values(rows[:20] * 1.1)
    np.testing.assert_allclose(figures(result, result.explain(frame.head(20) * 1.1))[..., 0], theirs, atol=1e-5)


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
    assert (len(ratios), min(ratios) >= 0) == (19, True)
