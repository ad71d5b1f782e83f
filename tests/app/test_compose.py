"""Runs what docker-compose.yml and the Dockerfile describe as plain processes, so that no Docker engine is needed."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from tests.support import postgres, samples
from tests.support.api import problem
from tests.support.deployment import Deployment, eventually
from tests.support.in_process import run_command

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
PASSWORD = "chosen-by-the-operator"


def container_settings(service, port):
    """The container's TREESTILL_* variables, with the address that its database has outside Compose's network."""
    variables = dict(re.findall(r"(TREESTILL_\w+)=(\S+)", (ROOT / "Dockerfile").read_text()))
    variables |= SERVICES[service]["environment"]
    if variables.pop("TREESTILL_SIGNING_KEY", None):
        variables["TREESTILL_SIGNING_KEY"] = run_command(["make-signing-key"], {}).stdout.strip()
    assert variables.pop("PGPASSWORD") == SERVICES["postgres"]["environment"]["POSTGRES_PASSWORD"]
    return {
        name.removeprefix("TREESTILL_").lower(): value.replace("@postgres:5432/", f"@127.0.0.1:{port}/")
        for name, value in variables.items()
    }


def test_the_containers_commands_serve_a_distillation_with_the_documented_key(private_postgres, tmp_path, monkeypatch):
    def command(service):
        return [word.replace("/tmp/", f"{tmp_path}/") for word in SERVICES[service]["command"]]

    def is_healthy(service):
        words = SERVICES[service]["healthcheck"]["test"][1:]
        words = [word.replace("/tmp/", f"{tmp_path}/").replace(":8000", f":{server.port}") for word in words]
        path = os.pathsep.join(map(str, [Path(sys.executable).parent, postgres.find_binaries(), os.environ["PATH"]]))
        environment = {"PATH": path, "PGPORT": str(private_postgres.port)}
        return subprocess.run(words, env=environment, capture_output=True).returncode == 0

    private_postgres.add_database(SERVICES["postgres"]["environment"]["POSTGRES_DB"], PASSWORD)
    api, worker = (container_settings(service, private_postgres.port) for service in ("api", "worker"))
    [first_key] = re.findall(r"docker compose run --rm api (keys create .*)", (ROOT / "docs/operations.md").read_text())
    assert (command("api")[0], command("worker")[0]) == ("serve", "worker")

    with Deployment(tmp_path, api["database_url"]) as deployment:
        assert "password" in deployment.run_process(*command("api"), **api).stderr
        monkeypatch.setenv("PGPASSWORD", PASSWORD)
        assert "treestill keys create" in deployment.run_process(*command("api"), **api).stderr
        key = deployment.run(*first_key.split(), **api).stdout.strip()

        server = deployment.serve(*command("api")[1:], **api)
        eventually(lambda: is_healthy("postgres") and is_healthy("api"))
        assert not is_healthy("worker")
        working = deployment.worker(*command("worker")[1:], **worker)
        eventually(lambda: is_healthy("worker"))

        problem(server.http.get("/v1/models"), 401, "missing_key")
        server.http.headers["Authorization"] = f"Bearer {key}"
        server.distil("loans")
        assert server.explain("loans", [samples.ROW])[0]["created_by"] == first_key.split()[2]
        assert server.events("job_started") == []
        assert (server.get("/v1/journal/checkpoint")["unsigned"], "signing_key" in worker) == (0, False)
        assert api["signing_key"] not in server.log()
        assert PASSWORD not in server.log() + working.log()


def test_compose_accepts_the_file_and_insists_on_a_password(compose):
    def resolve(password):
        command = [*compose, "--env-file", os.devnull, "config", "--format", "json"]
        environment = os.environ | {"POSTGRES_PASSWORD": password, "TREESTILL_PUBLISH": ""}
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    refused, accepted = resolve(""), resolve(PASSWORD)

    assert refused.returncode != 0
    assert "POSTGRES_PASSWORD" in refused.stderr
    assert accepted.returncode == 0, accepted.stderr
    services = json.loads(accepted.stdout)["services"]
    assert services["postgres"]["environment"]["POSTGRES_PASSWORD"] == PASSWORD
    assert [services[name]["environment"]["PGPASSWORD"] for name in ("api", "worker")] == [PASSWORD] * 2
    published = {name: port["host_ip"] for name, service in services.items() for port in service.get("ports", [])}
    assert published == {"api": "127.0.0.1"}
