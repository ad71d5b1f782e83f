"""Takes a model from MLflow's registry, and writes what became of it back. Only the command line does: no server."""

import contextlib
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
_EXPERIMENT = "treestill"
_CONVERTERS = {
    "sklearn": "skl2onnx.to_onnx",
    "xgboost": "onnxmltools.convert_xgboost",
    "lightgbm": "onnxmltools.convert_lightgbm",
    "spark": "onnxmltools.convert_sparkml",
    "catboost": 'its save_model(format="onnx")',
    "pytorch": "torch.onnx.export",
    "keras": 'its export(format="onnx")',
    "tensorflow": "tf2onnx",
}


def is_mlflow_uri(model: str) -> bool:
    return model.startswith(("models:/", "runs:/"))


@dataclass(frozen=True)
class RegisteredModel:
    """One version in a registry, and its ONNX file. `origin` is to be kept as a Treestill version's tags."""

    name: str
    version: str
    run_id: str | None
    file: Path
    origin: dict[str, str]
    inputs: dict[str, list[str]] | None  # What its signature says of an input that does not name its columns.

    def write_back(self, tags: Mapping[str, str], folder: str, reports: Mapping[str, str]) -> None:
        """Tag the registry's version, and add the reports to `folder` of its run."""
        with _mlflow(f"The result could not be written back to {self.origin['mlflow.uri']}") as mlflow:
            client = mlflow.MlflowClient()
            # The tags go first, and the link is emptied, so that a failure leaves no earlier result standing.
            for key, value in {**tags, "report": "none"}.items():
                client.set_model_version_tag(self.name, self.version, f"treestill.{key}", value)
            run_id = self.run_id or self._new_run(client)
            for name, text in reports.items():
                client.log_text(run_id, text, f"{folder}/{name}")
            client.set_model_version_tag(self.name, self.version, "treestill.report", f"runs:/{run_id}/{folder}")

    def _new_run(self, client: Any) -> str:
        """A version that was registered from a folder has no run, and only a run can hold files."""
        experiment = client.get_experiment_by_name(_EXPERIMENT)
        experiment_id = experiment.experiment_id if experiment else client.create_experiment(_EXPERIMENT)
        run_id: str = client.create_run(experiment_id, run_name=self.origin["mlflow.uri"]).info.run_id
        client.set_terminated(run_id)
        return run_id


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
        if "onnx" not in flavours:
            raise _not_onnx(resolved, flavours)
        (download := directory / "download").mkdir()
        root = Path(mlflow.artifacts.download_artifacts(resolved, dst_path=str(download))).resolve()
        origin = {
            "mlflow.uri": resolved,
            "mlflow.alias": named["alias"],
            "mlflow.run_id": found.run_id,
            "mlflow.registry": without_credentials(mlflow.get_registry_uri()),
        }
    file = directory / "model.onnx"
    graph = _as_one_file(root, str(flavours["onnx"].get("data")), file, resolved)
    known = {key: value for key, value in origin.items() if value}
    return RegisteredModel(name, str(found.version), found.run_id or None, file, known, _inputs(graph, columns))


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
        raise ConfigError(
            "A model from MLflow needs Treestill's extra 'mlflow'. Install it, as with: pip install 'treestill[mlflow]'"
        ) from None
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield mlflow
    except TreestillError:
        raise
    except Exception as error:
        addresses = [os.environ.get(f"MLFLOW_{kind}_URI", "") for kind in ("TRACKING", "REGISTRY")]
        raise TreestillError(f"{failure}: {scrubbed(str(error), addresses)}", "mlflow_failed") from None


def _require_a_registry() -> None:
    """Left to itself, MLflow would make an empty database here, and report that the model is not in it."""
    is_named = os.environ.get("MLFLOW_TRACKING_URI") or os.environ.get("MLFLOW_REGISTRY_URI")
    if not is_named and not Path("mlflow.db").exists() and not Path("mlruns").exists():
        raise ConfigError("Nothing says where MLflow is. Set MLFLOW_TRACKING_URI to its server or its database.")


def _not_onnx(uri: str, flavours: Mapping[str, Any]) -> ModelError:
    converter = next((f" with {_CONVERTERS[name]}" for name in flavours if name in _CONVERTERS), "")
    return ModelError(
        f"{uri} has no ONNX flavour, only {listed(flavours)}. Export it to ONNX{converter} (see docs/exporting.md), "
        "and register that with mlflow.onnx.log_model(onnx_model, name=..., registered_model_name=...). If it cannot "
        "be exported, score a table with it, and distil that with the config key 'score_columns'."
    )


def _as_one_file(root: Path, name: str, target: Path, uri: str) -> Any:
    """MLflow keeps large weights in a file beside the graph, and a server takes one file. Return the graph."""
    import onnx
    from google.protobuf.message import Error as ProtobufError

    source = (root / name).resolve()
    if not source.is_relative_to(root) or not source.is_file():
        raise ModelError(f"{uri} lacks the ONNX file that it names, {name!r:.200}. Log the model again.")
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
