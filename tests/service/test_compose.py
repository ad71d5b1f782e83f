"""Runs what docker-compose.yml and the Dockerfile describe as plain processes, so that no Docker engine is needed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import samples
from tests.support.deployment import eventually, problem

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def container_settings(service):
    """The container's TREESTILL_* variables, but for its database, whose host exists only in Compose's network."""
    variables = dict(re.findall(r"(TREESTILL_\w+)=(\S+)", (ROOT / "Dockerfile").read_text()))
    variables |= SERVICES[service]["environment"]
    assert variables.pop("TREESTILL_DATABASE_URL").startswith("postgresql://")
    ours = {name: value for name, value in variables.items() if name.startswith("TREESTILL_")}
    return {name.removeprefix("TREESTILL_").lower(): value for name, value in ours.items()}


@pytest.mark.parametrize("deployment", ["postgres"], indirect=True)
def test_the_containers_commands_serve_a_distillation_with_the_documented_key(deployment, tmp_path):
    def command(service):
        return [word.replace("/tmp/", f"{tmp_path}/") for word in SERVICES[service]["command"]]

    def is_healthy(service):
        words = SERVICES[service]["healthcheck"]["test"][1:]
        words = [word.replace("/tmp/", f"{tmp_path}/").replace(":8000", f":{server.port}") for word in words]
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return subprocess.run(words, env={"PATH": path}, capture_output=True).returncode == 0

    api, worker = container_settings("api"), container_settings("worker")
    assert "treestill keys create" in deployment.run(*command("api"), **api).stderr
    [first_key] = re.findall(r"docker compose run --rm api (keys create .*)", (ROOT / "docs/operations.md").read_text())
    key = deployment.run(*first_key.split(), **api).stdout.strip()

    assert (command("api")[0], command("worker")[0]) == ("serve", "worker")
    server = deployment.serve(*command("api")[1:], **api)
    eventually(lambda: is_healthy("api"))
    assert not is_healthy("worker")
    deployment.worker(*command("worker")[1:], **worker)
    eventually(lambda: is_healthy("worker"))

    assert server.http.get("/v1/models").status_code == 401
    server.http.headers["Authorization"] = f"Bearer {key}"
    problem(server.http.get("/v1/models/loans/trees"), 404, "model_not_found")
    server.distil("loans")
    assert server.explain("loans", [samples.ROW])[0]["created_by"] == first_key.split()[2]
    assert server.events("job_started") == []


def test_compose_accepts_the_file_and_insists_on_a_password():
    clients = [[name, *rest] for name, *rest in (["docker", "compose"], ["docker-compose"]) if shutil.which(name)]
    clients = [one for one in clients if subprocess.run([*one, "version"], capture_output=True).returncode == 0]
    if not clients:
        pytest.skip("The Docker Compose client is not installed.")

    def check(password):
        command = [*clients[0], "--env-file", os.devnull, "config", "--quiet"]
        environment = os.environ | {"POSTGRES_PASSWORD": password}
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    assert check("chosen").returncode == 0
    assert "POSTGRES_PASSWORD" in check("").stderr
