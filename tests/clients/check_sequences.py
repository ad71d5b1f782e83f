"""Schemathesis's stateful phase, which feeds answers into further requests. `make test-stateful` runs this."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.app.test_schemathesis import CHECKS, CONFIG
from tests.support.marks import on_postgres
from treestill_service._platform.http.parameters import VERSION_PATH

MODEL = {"name": "$response.body#/model"}
VERSION = MODEL | {"ref": "$response.body#/version"}
# An operation, the paths that its answer leads to, and where their parameters come from.
LINKS = [
    ("list_models", "/v1/models/{name}", {"name": "$response.body#/items/0/name"}),
    ("list_versions", VERSION_PATH, {"name": "$request.path.name", "ref": "$response.body#/items/0/version"}),
    ("get_version", VERSION_PATH, VERSION),
    ("get_alias", VERSION_PATH, VERSION),
    ("withdraw_version", VERSION_PATH, {"name": "$request.path.name", "ref": "$request.path.ref"}),
    ("purge_tables", VERSION_PATH, {"name": "$request.path.name", "ref": "$request.path.ref"}),
    ("set_alias", "/v1/models/{name}/aliases/{alias}", MODEL | {"alias": "$response.body#/alias"}),
    ("remove_alias", "/v1/models/{name}/aliases/{alias}", MODEL | {"alias": "$response.body#/alias"}),
    ("create_explanations", "/v1/explanations/{id}", {"id": "$response.body#/explanations/0/id"}),
    ("find_explanations", "/v1/explanations/{id}", {"id": "$response.body#/items/0/id"}),
    ("create_distillation", "/v1/jobs/{id}", {"id": "$response.body#/id"}),
    ("list_jobs", "/v1/jobs/{id}", {"id": "$response.body#/items/0/id"}),
    ("create_batch", "/v1/jobs/{id}", {"id": "$response.body#/id"}),
    ("place_hold", "/v1/holds/{id}", {"id": "$response.body#/id"}),
]


def with_links(spec):
    """Schemathesis infers few links by itself, as a version is `version` in answers and `ref` in paths."""
    operations = {
        operation["operationId"]: (path, operation)
        for path, methods in spec["paths"].items()
        for operation in methods.values()
    }
    for source, prefix, parameters in LINKS:
        responses = operations[source][1]["responses"]
        responses[min(responses)]["links"] = {
            target: {"operationId": target, "parameters": parameters}
            for target, (path, _) in operations.items()
            if path.startswith(prefix)
        }
    return spec


@on_postgres
def test_no_sequence_of_requests_gets_a_server_error_or_an_answer_off_its_schema(furnished, tmp_path):
    config = CONFIG.format(job=furnished.ids["jobs"], explanation=furnished.ids["explanations"])
    (tmp_path / "schemathesis.toml").write_text(f"{config}\n[phases.stateful]\nmax-steps = 15\n")
    (tmp_path / "linked.json").write_text(json.dumps(with_links(furnished.get("/openapi.json"))))
    before = len(furnished.events("request"))
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        "linked.json",
        f"--url={furnished.url}",
        f"--checks={CHECKS},ensure_resource_availability",
        "--phases=stateful",
        "--mode=positive",  # A refused request leads nowhere. The other phases send those.
        f"--max-time={os.environ.get('TREESTILL_TEST_SECONDS', 60)}",
        f"--seed={os.environ.get('TREESTILL_TEST_SEED', 0)}",
        "--suppress-health-check=all",
        "--request-timeout=120",
        "--generation-database=none",
    ]

    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    print(result.stdout[-8000:] + result.stderr)
    assert result.returncode == 0
    answered = {
        (line["method"], line["route"]) for line in furnished.events("request")[before:] if line["status"] == 200
    }
    print(f"{len(answered)} operations succeeded.")
    assert len(answered) >= 25
    assert furnished.events("unexpected_error") == []
