"""Takes a model from MLflow's registry, and writes what became of it back. Only the command line does: no server."""

import contextlib
import itertools
import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from treestill._base import ConfigError, LimitError, ModelError, TreestillError, listed
from treestill_service._platform.addresses import scrubbed, without_credentials

_URI = re.compile(r"models:/(?P<name>[^/]+)(?:/(?P<version>[0-9]+)|@(?P<alias>[^/@]+))")
_LARGEST_ONNX_FILE = 2**31 - 1
_FLAVOURS = ("onnx", "lightgbm", "xgboost", "catboost")


def is_mlflow_uri(model: str) -> bool:
    return model.startswith(("models:/", "runs:/"))


@dataclass(frozen=True)
class RegisteredModel:
    """One version in a registry, and its model file. `origin` is to be kept as a Treestill version's tags."""

    name: str
    version: str
    run_id: str | None
    file: Path
    origin: dict[str, str]
    inputs: dict[str, list[str]] | None  # What its signature says of an input that does not name its columns.
    columns: list[str]  # The signature's.

    def write_back(self, tags: Mapping[str, str], folder: str, reports: Mapping[str, str]) -> None:
        """Tag the registry's version, and add the reports to `folder` of its run."""
        with _mlflow(f"The result could not be written back to {self.origin['mlflow.uri']}") as mlflow:
            client = mlflow.MlflowClient()
            is_unity_catalog = mlflow.get_registry_uri().startswith(("databricks-uc", "uc:"))  # It forbids dots.
            prefix = "treestill_" if is_unity_catalog else "treestill."
            # The tags go first, and the link is emptied, so that a failure leaves no earlier result standing.
            for key, value in {**tags, "report": "none"}.items():
                client.set_model_version_tag(self.name, self.version, prefix + key, value)
            has_run = self.run_id and client.get_run(self.run_id).info.lifecycle_stage == "active"
            run_id = self.run_id if has_run else self._new_run(client)
            for name, text in reports.items():
                client.log_text(run_id, text, f"{folder}/{name}")
            client.set_model_version_tag(self.name, self.version, f"{prefix}report", f"runs:/{run_id}/{folder}")

    def _new_run(self, client: Any) -> str:
        """A version that was registered from a folder has no run, and only a run can hold files."""
        run_id: str = client.create_run(_experiment(client), run_name=self.origin["mlflow.uri"]).info.run_id
        client.set_terminated(run_id)
        return run_id


def _experiment(client: Any) -> Any:
    """Databricks names an experiment by a path. A deleted one keeps its name, and restoring it would undo a choice."""
    usual = "/Shared/treestill" if client.tracking_uri.startswith("databricks") else "treestill"
    name = first = os.environ.get("MLFLOW_EXPERIMENT_NAME") or usual
    numbers = itertools.count(2)
    while (found := client.get_experiment_by_name(name)) and found.lifecycle_stage != "active":
        name = f"{first}-{next(numbers)}"
    return found.experiment_id if found else client.create_experiment(name)


def fetch(uri: str, directory: Path) -> RegisteredModel:
    """Download into `directory`. An alias is resolved once, so that all that follows is about one version."""
    if not (named := _URI.fullmatch(uri)):
        raise ConfigError(
            f"--model takes a registered version, as models:/NAME/3 or models:/NAME@ALIAS, not {uri!r:.200}."
        )
    name = named["name"]
    with _mlflow(f"{uri} could not be fetched from MLflow") as mlflow:
        _require_a_registry()
        client = mlflow.MlflowClient()
        if named["alias"]:
            found = client.get_model_version_by_alias(name, named["alias"])
        else:
            found = client.get_model_version(name, named["version"])
        resolved = f"models:/{name}/{found.version}"
        logged = mlflow.models.Model.load(resolved)
        flavours, columns = logged.flavors, _columns_of(logged.get_input_schema())
        flavour = next((each for each in _FLAVOURS if each in flavours), None)
        if flavour is None or (saved := str(flavours[flavour].get("data"))).endswith((".pkl", ".skops")):
            raise _not_taken(resolved, flavours)
        (download := directory / "download").mkdir()
        root = Path(mlflow.artifacts.download_artifacts(resolved, dst_path=str(download))).resolve()
        origin = {
            "mlflow.uri": resolved,
            "mlflow.alias": named["alias"],
            "mlflow.run_id": found.run_id,
            "mlflow.registry": without_credentials(mlflow.get_registry_uri()),
        }
    file, inputs = (root / saved).resolve(), None
    if not file.is_relative_to(root) or not file.is_file():
        raise ModelError(f"{resolved} lacks the file that it names, {saved!r:.200}. Log the model again.")
    if flavour == "onnx":
        inputs = _inputs(_as_one_file(file, directory / "model.onnx", resolved), columns)
        file = directory / "model.onnx"
    known = {key: value for key, value in origin.items() if value}
    return RegisteredModel(name, str(found.version), found.run_id or None, file, known, inputs, columns)


def _columns_of(schema: Any) -> list[str]:
    """A signature of tensors names no columns, and that of a frame made from an array only numbers them."""
    names = [] if schema is None or schema.is_tensor_spec() else schema.input_names()
    return names if all(isinstance(name, str) for name in names) else []


def _inputs(graph: Any, columns: list[str]) -> dict[str, list[str]] | None:
    """MLflow feeds a model's only input with the signature's columns, in that order. Several inputs go by name."""
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    is_positional = len(inputs) == 1 and inputs[0].type.HasField("tensor_type")
    return {inputs[0].name: columns} if is_positional and columns else None


@contextlib.contextmanager
def _mlflow(failure: str) -> Iterator[Any]:
    """MLflow prints links, which must not end up in the command's result. Each of its stores has errors of its own."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    try:
        import mlflow
    except ImportError:
        cure = "In a checkout: pip install '.[mlflow]', or './client[mlflow]' for the light client."
        raise ConfigError(f"A model from MLflow needs Treestill's extra 'mlflow'. {cure}") from None
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield mlflow
    except TreestillError:
        raise
    except ModuleNotFoundError as error:
        cure = "Install the library of its store, such as boto3, google-cloud-storage or azure-storage-blob."
        raise ConfigError(f"{failure}: MLflow needs the module '{error.name}'. {cure}") from None
    except Exception as error:
        addresses = [os.environ.get(f"MLFLOW_{kind}_URI", "") for kind in ("TRACKING", "REGISTRY")]
        raise TreestillError(f"{failure}: {scrubbed(str(error), addresses)}", "mlflow_failed") from None


def _require_a_registry() -> None:
    """Left to itself, MLflow would make an empty database here, and report that the model is not in it."""
    is_named = os.environ.get("MLFLOW_TRACKING_URI") or os.environ.get("MLFLOW_REGISTRY_URI")
    if not is_named and not Path("mlflow.db").exists() and not Path("mlruns").exists():
        raise ConfigError("Nothing says where MLflow is. Set MLFLOW_TRACKING_URI to its server or its database.")


def _not_taken(uri: str, flavours: Mapping[str, Any]) -> ModelError:
    return ModelError(
        f"{uri} is saved as {listed(flavours)}, with no file of ONNX, LightGBM, XGBoost or CatBoost, and a pickle is "
        "never opened. Log a LightGBM model's booster_. Convert any other with treestill.convert in Python (see "
        "docs/exporting.md), and register that with mlflow.onnx.log_model. If it cannot be converted, score a table "
        "with it, and distil that with the config key 'score_columns'."
    )


def _as_one_file(source: Path, target: Path, uri: str) -> Any:
    """MLflow keeps large weights in a file beside the graph, and a server takes one file. Return the graph."""
    import onnx
    from google.protobuf.message import Error as ProtobufError

    if sum(path.stat().st_size for path in source.parent.iterdir()) > _LARGEST_ONNX_FILE:
        raise LimitError(f"{uri} is over 2 GiB, which is the most that one ONNX file can hold.")
    try:
        model = onnx.load(source, format="protobuf", load_external_data=False)
        apart = [tensor for tensor in model.graph.initializer if tensor.data_location == tensor.EXTERNAL]
        onnx.load_external_data_for_model(model, str(source.parent))
        for tensor in apart:  # As it was before MLflow saved it, so that it has the hash of the exported file.
            tensor.ClearField("data_location")
        target.write_bytes(model.SerializeToString())
    except (ProtobufError, onnx.checker.ValidationError, OSError, ValueError) as error:
        raise ModelError(f"The ONNX file of {uri} cannot be read with its weights: {error}") from None
    return model.graph
