"""A CI job distils again when the model changes, through the command line."""

import json
import subprocess
from xml.etree import ElementTree

import pytest

from tests.support import samples
from tests.support.deployment import COMMAND, eventually
from tests.support.postgres import free_port

GATE = """
[[checks]]
metric = "holdout.r2"
min = 0.8
max_drop = 0.05

[[checks]]
metric = "diff.black_box.flipped"
max = 0.1

[[checks]]
metric = "size.leaves"
max = 1
level = "warn"
"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, effect in {"first": 3.0, "similar": 2.9, "reversed": -3.0}.items():
        (tmp_path / f"{name}.onnx").write_bytes(samples.loan_model(debt_effect=effect))
    (tmp_path / "loans.csv").write_bytes(samples.loan_csv())
    (tmp_path / "gate.toml").write_text(GATE, "utf-8-sig", newline="\r\n")
    (tmp_path / "config.toml").write_text("\n".join(f"{key} = {value!r}" for key, value in samples.QUICK.items()))
    return tmp_path


def test_the_pipelines_workflow(treestill, client, files, name):
    def distill(model, *more):
        return treestill("distill", name, "--model", f"{model}.onnx", "--gate", "gate.toml", "--promote", "live", *more)

    too_early = distill("first")
    assert (too_early.returncode, "Give --data" in too_early.stderr) == (2, True)

    first = distill("first", "--data", "loans.csv", "--config", "config.toml", "--tag", "commit=4f2a9c1")
    assert first.returncode == 0, first.stderr
    assert "100% succeeded" in first.stderr
    assert "The gate passed: 1 passed, 2 skipped, 1 warned." in first.stdout
    assert (client.version(name, "live").tags, client.alias(name, "live").version) == ({"commit": "4f2a9c1"}, 1)

    failed = distill("reversed", "--format", "junit", "--output", "out/gate.md", "--output", "out/gate.json")
    assert (failed.returncode, client.alias(name, "live").version) == (1, 1)
    suite = ElementTree.fromstring(failed.stdout).find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("4", "1", "0")
    assert suite.find("testcase[failure]").get("name") == "diff.black_box.flipped max 0.1"
    assert "| FAILED | diff.black_box.flipped | max 0.1 |" in (files / "out/gate.md").read_text("utf-8")
    assert json.loads((files / "out/gate.json").read_text())["promotion"]["status"] == "blocked"

    for reused, promotion in ((False, "promoted"), (True, "unchanged")):
        passed = distill("similar", "--format", "json")
        job = json.loads(passed.stdout)
        assert (passed.returncode, job["version"], job["reused"]) == (0, 3, reused)
        assert job["promotion"]["status"] == promotion
    assert client.version(name, "live").submitted_config == samples.QUICK

    broken = treestill("distill", name, "--model", "loans.csv", "--promote", "live", "--format", "junit")
    assert (broken.returncode, ElementTree.fromstring(broken.stdout).get("errors")) == (2, "1")
    assert "ONNX" in broken.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "did not answer"),
        (("--gate", "absent.toml"), "absent.toml cannot be read"),
        (("--config", "loans.csv"), "not valid TOML"),
        (("--evaluation", "."), "no Parquet parts"),
        (("--url", "localhost:8000"), "must start with http"),
        (("--output", "./loans.csv", "--format", "json"), "would overwrite"),
        (("--tag", "commit"), "NAME=VALUE"),
        (("--output", "loans.csv/gate.md"), "cannot be written"),
    ],
)
def test_a_run_that_cannot_start_exits_2_and_says_why(deployment, files, arguments, words):
    command = ("distill", "loans", "--model", "first.onnx", "--data", "loans.csv", *arguments)
    result = deployment.run(*command, url=f"http://127.0.0.1:{free_port()}")
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr
    assert "Traceback" not in result.stderr


def test_a_pipeline_cancels_its_job_when_stopped_and_outlasts_a_restart(deployment, files):
    key = deployment.run("keys", "create", "ci", "--scope", "distill").stdout.strip()
    server = deployment.serve(workers=0)
    arguments = ["distill", "loans", "--model", "first.onnx", "--data", "loans.csv", "--config", "config.toml"]
    environment = deployment.environment(url=server.url, api_key=key)

    def start(*more):
        log = files / "pipeline.log"
        with log.open("w") as output:
            process = subprocess.Popen([*COMMAND, *arguments, *more], env=environment, stdout=output, stderr=output)
        eventually(lambda: "waiting for a worker" in log.read_text())
        return process

    assert start("--timeout", "1").wait(60) == 2
    stopped = start()
    stopped.terminate()
    assert stopped.wait(60) == 2
    assert deployment.query("SELECT status FROM jobs") == [("cancelled",), ("cancelled",)]

    patient = start("--promote", "live")
    server.kill()
    server.start()
    deployment.host()
    assert patient.wait(120) == 0
    assert deployment.query("SELECT version, created_by FROM alias_moves") == [(1, "ci")]


def test_list_show_and_explain(treestill, client, loans, files, name):
    assert loans in [line.split()[0] for line in treestill("list").stdout.splitlines()]
    assert treestill("list", loans).stdout.splitlines()[1].split()[3] == "slim"
    shown = treestill("show", loans, "1").stdout
    assert all(words in shown for words in ("age <= 39", "Verdict (good)", client.version(loans).sha256))

    pairs = [f"{feature}={value}" for feature, value in samples.ROW.items()]
    made = treestill("explain", loans, *pairs, "--prediction-id", name).stdout
    (stored,) = client.find_explanations(prediction_id=name)
    assert stored["contributions"] == client.explain(loans, [samples.ROW])[0]["contributions"]
    assert all(reason in made for reason in stored["reasons"])
    assert treestill("explain", loans, "--prediction-id", name).stdout == made

    (files / "rows.csv").write_text("age;income;debt;home\n37;52,5;0,4;rent\n50;;0,1;own\n")
    found = json.loads(treestill("explain", loans, "--rows", "rows.csv", "--json").stdout)
    assert [item["instance"] for item in found] == [
        samples.ROW,
        {"age": 50, "income": None, "debt": 0.1, "home": "own"},
    ]


def test_a_second_distillation_can_keep_the_shape_of_the_first(treestill, client, files, name):
    (files / "config.toml").write_text("max_size = 6\nsynthetic_rows = 500\nstability_runs = 0\nproxy_rows = 0")
    common = "distill", name, "--promote", "live", "--keep-shape", "--model"
    assert treestill(*common, "first.onnx", "--data", "loans.csv", "--config", "config.toml").returncode == 0
    assert treestill(*common, "reversed.onnx").returncode == 0
    first, second = (client.version(name, number) for number in (1, 2))
    assert "shape_from" not in first.provenance["fit"]
    assert (second.provenance["fit"]["shape_from"], second.config["max_size"]) == (first.sha256, 6)
