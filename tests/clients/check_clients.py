"""Other people's clients, each in an environment of its own. `make test-clients` runs this; `make test` does not."""

import json
import os
import subprocess
from pathlib import Path

from tests.support import samples

HERE = Path(__file__).parent
UV = os.environ.get("UV", "uv")  # `uv run` sets it.


def run_with(package, *command, directory):
    uv = [UV, "run", "--quiet", "--no-project", "--isolated", "--with", package]
    environment = os.environ | {"PYTHONPATH": str(directory)}
    result = subprocess.run([*uv, *command], cwd=directory, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_kserves_client(server, loans, tmp_path):
    arguments = server.url, loans, json.dumps(samples.ROW)

    seen = json.loads(run_with("kserve", "python", HERE / "with_kserve.py", *arguments, directory=tmp_path))

    assert seen["ready"] is True
    assert seen["answer"]["predictions"] == ["default"]
    [explanation] = seen["answer"]["explanations"]
    assert server.get(f"/v1/explanations/{explanation['id']}") == explanation
    assert seen["unknown"].startswith("There is no model 'nobody'")
    assert seen["refused"].startswith("There is no model 'nobody'")


def test_a_generated_client_parses_every_json_answer(furnished, tmp_path):
    known = {"name": "loans", "ref": "1", "other": "2", "alias": "live"}
    operations, expected = {}, {}
    for path, methods in furnished.get("/openapi.json")["paths"].items():
        if "get" not in methods or "application/json" not in methods["get"]["responses"]["200"].get("content", {}):
            continue
        required = [parameter["name"] for parameter in methods["get"].get("parameters", ()) if parameter["required"]]
        values = known | {"id": furnished.ids.get(path.partition("/{id}")[0].rpartition("/")[2])}
        if all(values.get(name) for name in required):
            operations[methods["get"]["operationId"]] = values
            expected[methods["get"]["operationId"]] = furnished.get(path.format_map(values))
    generate = ["generate", "--url", f"{furnished.url}/openapi.json", "--meta", "none", "--output-path", "generated"]
    run_with("openapi-python-client", "openapi-python-client", *generate, directory=tmp_path)
    given = json.dumps({"name": "loans", "row": samples.ROW, "operations": operations})

    use = ["python", HERE / "with_generated.py", furnished.url, given]
    parsed = json.loads(run_with("openapi-python-client", *use, directory=tmp_path))

    assert parsed["create_explanations"]["explanations"][0]["instance"] == samples.ROW
    assert len(expected) >= 30
    for operation, answer in expected.items():
        assert set(parsed[operation] or ()) == set(answer), operation
        if "items" in answer:
            assert set(parsed[operation]["items"][0]) == set(answer["items"][0]), operation
