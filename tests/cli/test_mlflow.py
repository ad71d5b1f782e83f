"""`treestill distill --model models:/…`, against a real registry in SQLite."""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.blackbox.models import FRAME, build, row_sums
from tests.support import samples
from treestill import ConfigError, ModelError, TreestillError
from treestill_service._cli.mlflow_registry import fetch
from treestill_service._platform.addresses import scrubbed, without_credentials

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def exported_model():
    """It has a tensor large enough for MLflow to keep in a file of its own."""
    nodes, constants = samples.score_graph()
    constants.append(numpy_helper.from_array(np.full((1, 512), 1 / 512, np.float32), "shares"))
    nodes.append(onnx.helper.make_node("MatMul", ["score", "shares"], ["parts"]))
    constants.append(numpy_helper.from_array(np.ones((512, 1), np.float32), "ones"))
    nodes.append(onnx.helper.make_node("MatMul", ["parts", "ones"], ["total"]))
    return samples.serialise(nodes, constants, [samples._tensor("total", onnx.TensorProto.FLOAT, 1)])


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """Versions of `risk`: 1 is from a run, 2 from a folder, 3 is not ONNX, 4 has lost its weights, and 5 its run."""
    import mlflow

    home = tmp_path_factory.mktemp("mlflow")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home}/registry.db")
        client, model = mlflow.MlflowClient(), exported_model()
        with mlflow.start_run():
            options = {"name": "model", "registered_model_name": "risk", "pip_requirements": []}
            mlflow.onnx.log_model(onnx.load_from_string(model), **options)
        client.set_registered_model_alias("risk", "champion", "1")
        mlflow.onnx.save_model(onnx.load_from_string(model), home / "plain", pip_requirements=[])
        (home / "other").mkdir()
        mlflow.models.Model().add_flavor("sklearn", pickled_model="model.pkl").save(home / "other" / "MLmodel")
        shutil.copytree(home / "plain", home / "damaged", ignore=shutil.ignore_patterns("*.data", "*-*-*"))
        for folder in ("plain", "other", "damaged"):
            client.create_model_version("risk", (home / folder).as_uri())
        client.create_model_version("risk", (home / "plain").as_uri(), run_id="0" * 32)
        yield client


@pytest.fixture
def distill(registry, server, shared_deployment, name, tmp_path):
    (tmp_path / "loans.csv").write_bytes(samples.loan_csv())
    (tmp_path / "config.json").write_text(json.dumps(samples.QUICK | {"proxy_rows": 0}))
    (tmp_path / "gate.json").write_text(json.dumps({"checks": [{"metric": "holdout.r2", "max": 0}]}))
    files = ["--data", tmp_path / "loans.csv", "--config", tmp_path / "config.json"]

    def run(uri, *more):
        arguments = map(str, ["distill", name, "--model", uri, *files, *more])
        return shared_deployment.run(*arguments, url=server.url)

    return run


def test_an_alias_is_distilled_and_the_result_written_back(distill, registry, client, name, tmp_path):
    result = distill("models:/risk@champion", "--gate", tmp_path / "gate.json", "--format", "json")

    assert (result.returncode, json.loads(result.stdout)["version"]) == (1, 1), result.stderr
    version, source = client.version(name, 1), registry.get_model_version("risk", "1")
    assert version.provenance["model_sha256"] == hashlib.sha256(exported_model()).hexdigest()
    origin = [version.tags[f"mlflow.{key}"] for key in ("uri", "alias", "run_id")]
    assert origin == ["models:/risk/1", "champion", source.run_id]
    assert source.tags == {
        "treestill.model": name,
        "treestill.version": "1",
        "treestill.tree_sha256": version.sha256,
        "treestill.grade": client.fidelity(name, 1)["verdict"]["grade"],
        "treestill.gate": "failed",
        "treestill.report": f"runs:/{source.run_id}/treestill/{name}/1",
    }
    reports = Path(registry.download_artifacts(source.run_id, f"treestill/{name}/1", str(tmp_path)))
    assert json.loads((reports / "fidelity.json").read_text("utf-8")) == client.fidelity(name, 1)
    assert version.sha256 in (reports / "report.html").read_text("utf-8")


def test_a_result_that_cannot_be_written_back_is_still_given(distill, registry, client, name):
    result = distill("models:/risk/5", "--promote", "live")

    assert (result.returncode, "could not be written back" in result.stderr) == (2, True), result.stderr
    assert ("published version 1" in result.stdout, client.alias(name, "live").version) == (True, 1)
    assert registry.get_model_version("risk", "5").tags["treestill.report"] == "none"
    assert distill("models:/risk/5", "--no-write-back").returncode == 0


def test_a_version_with_no_run_gets_one_for_its_report(registry, tmp_path):
    fetch("models:/risk/2", tmp_path).write_back({"gate": "none"}, "treestill/m/1", {"result.json": "{}"})

    run_id = registry.get_model_version("risk", "2").tags["treestill.report"].split("/")[1]
    assert [file.path for file in registry.list_artifacts(run_id, "treestill/m/1")] == ["treestill/m/1/result.json"]


def test_writing_back_outlives_a_deleted_experiment(registry, tmp_path):
    model, runs = fetch("models:/risk/2", tmp_path), []
    for _ in range(2):
        model.write_back({}, "treestill/m/1", {"result.json": "{}"})
        runs.append(registry.get_run(registry.get_model_version("risk", "2").tags["treestill.report"].split("/")[1]))
        registry.delete_experiment(runs[-1].info.experiment_id)

    assert runs[0].info.experiment_id != runs[1].info.experiment_id


def test_unity_catalog_gets_tags_without_dots(registry, tmp_path, monkeypatch):
    import mlflow

    model = fetch("models:/risk/2", tmp_path)
    monkeypatch.setattr(mlflow, "MlflowClient", lambda: registry)
    monkeypatch.setattr(mlflow, "get_registry_uri", lambda: "databricks-uc")
    model.write_back({"gate": "none"}, "treestill/m/1", {})

    assert registry.get_model_version("risk", "2").tags.keys() >= {"treestill_gate", "treestill_report"}


def test_a_boosters_flavour_is_converted(distill, registry, client, name, tmp_path):
    import lightgbm
    import mlflow

    rows = samples.loan_table()[["income", "age"]].astype(float)
    booster = lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(rows.to_numpy(), rows.age), 3)
    signature = mlflow.models.infer_signature(rows)
    mlflow.lightgbm.save_model(booster, tmp_path / "booster", signature=signature, pip_requirements=[])

    result = distill(f"models:/risk/{registry.create_model_version('risk', (tmp_path / 'booster').as_uri()).version}")

    assert result.returncode == 0, result.stderr
    assert client.version(name, 1).config["inputs"] == {"income": ["income"], "age": ["age"]}


@pytest.mark.parametrize(
    ("uri", "error", "words"),
    [
        ("models:/risk/3", ModelError, "'sklearn'.*treestill.convert"),
        ("models:/risk/4", ModelError, "cannot be read with its weights"),
        ("models:/risk/9", TreestillError, "could not be fetched from MLflow.*not found"),
        ("models:/risk@nobody", TreestillError, "nobody not found"),
        ("models:/risk/Production", ConfigError, "models:/NAME@ALIAS"),
    ],
)
def test_what_cannot_be_fetched_says_why(registry, tmp_path, uri, error, words):
    with pytest.raises(error, match=words):
        fetch(uri, tmp_path)


def test_it_says_what_to_set_and_what_to_install(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    with pytest.raises(ConfigError, match="Set MLFLOW_TRACKING_URI"):
        fetch("models:/risk/1", tmp_path)

    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(ConfigError, match=r"pip install '\.\[mlflow\]', or '\./client\[mlflow\]'"):
        fetch("models:/risk/1", tmp_path)


def test_the_signature_orders_the_columns(registry, server, shared_deployment, client, name, tmp_path):
    import mlflow

    signature = mlflow.models.infer_signature(FRAME[["c", "a", "b"]])
    model = onnx.load_from_string(build(row_sums()))
    model.graph.output[0].CopyFrom(samples._tensor("y", onnx.TensorProto.FLOAT, 1))
    mlflow.onnx.save_model(model, tmp_path / "signed", signature=signature, pip_requirements=[])
    uri = f"models:/risk/{registry.create_model_version('risk', (tmp_path / 'signed').as_uri()).version}"
    FRAME.to_csv(tmp_path / "rows.csv", index=False)
    config = samples.QUICK | {"proxy_rows": 0, "inputs": {"x": ["a", "b", "c"]}}
    client.wait(client.submit(name, build(row_sums()), tmp_path / "rows.csv", config=config))
    (tmp_path / "config.json").write_text(json.dumps(config))

    def run(*more):
        return shared_deployment.run("distill", name, "--model", uri, "--base", "1", *more, url=server.url)

    assert run("--config", str(tmp_path / "config.json")).returncode == 2
    assert run("--no-write-back").returncode == 0
    made = client.version(name, 2).config
    assert (made["inputs"], made["proxy_rows"]) == ({"x": ["c", "a", "b"]}, 0)


@pytest.mark.parametrize(
    ("address", "kept"),
    [
        ("postgresql://me:p@ss/w@localhost:5432/mlflow?password=x", "postgresql://localhost:5432/mlflow"),
        ("postgresql://localhost/mlflow?user=me@corp.example&password=s3cret", "postgresql://localhost/mlflow"),
        ("postgresql://localhost?password=s3@cret&user=me", "postgresql://localhost"),
        ("postgresql://me:s3?cr#et@[::1]:5432/mlflow?user=a@b", "postgresql://[::1]:5432/mlflow"),
        ("mssql+pyodbc://localhost;UID=me@corp;PWD=s3cret", "mssql+pyodbc://localhost"),
        ("postgresql://me:123?a=b@localhost/mlflow", "postgresql://"),
        ("https://s3cret@127.0.0.1/mlflow#token=x", "https://127.0.0.1/mlflow"),
        ("sqlite:////home/me@corp/ml flow.db", "sqlite:////home/me@corp/ml flow.db"),
        ("databricks", "databricks"),
    ],
)
def test_the_registrys_password_is_not_recorded(address, kept):
    assert without_credentials(address) == kept


def test_mlflows_errors_are_printed_without_the_password():
    address = "postgresql://me:s3 cret@localhost/db?user=me@corp.example&sslpassword=hunter2"
    message = f"No store at '{address}', with hunter2, nor at https://127.0.0.1/file?sig=abc"
    expected = "No store at 'postgresql://localhost/db', with ***, nor at https://127.0.0.1/file"
    assert scrubbed(message, [address, ""]) == expected
