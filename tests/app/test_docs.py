"""The service's pages say what it does."""

import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support import postgres, samples
from tests.support.deployment import Deployment
from tests.support.marks import on_postgres, on_sqlite
from treestill_service._app.spec import spec_text
from treestill_service._platform.http.parameters import VERSION_PATH
from treestill_service._platform.settings import Settings

ROOT = Path(__file__).parents[2]
API, OPERATIONS, INPUTS = ((ROOT / "docs" / f"{page}.md").read_text() for page in ("api", "operations", "inputs"))


def test_the_walk_through_runs(server, name, tmp_path):
    script = "".join(re.findall(r"```sh\n(.*?)```", API, re.DOTALL))
    for written, used in {"http://127.0.0.1:8000": server.url, "/loans/": f"/{name}/", "/tmp/": f"{tmp_path}/"}.items():
        script = script.replace(written, used)

    result = subprocess.run(["sh", "-e", "-c", script], cwd=ROOT, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    [explanation] = json.loads((tmp_path / "answer.json").read_text())["explanations"]
    assert (explanation["model"], explanation["agrees"]) == (name, True)
    assert result.stdout.count(explanation["id"]) == 2


@on_sqlite
def test_a_backup_of_a_running_server_can_be_served(deployment, tmp_path):
    job = deployment.host(workers=0, data_dir=tmp_path / "treestill-data").submit("m").json()
    [program] = re.findall(r"python -c '(.*)'", OPERATIONS)

    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)

    (tmp_path / "restored").mkdir()
    (tmp_path / "backup.db").rename(tmp_path / "restored" / "treestill.db")
    assert deployment.host(workers=0, data_dir=tmp_path / "restored").get("/v1/jobs")["items"] == [job]


@on_postgres
def test_a_dump_of_a_running_server_can_be_restored_and_finishes_its_job(deployment, postgres_url, tmp_path):
    submission = deployment.host(workers=0).submit("m")
    path = os.pathsep.join(map(str, [postgres.find_binaries(), os.environ["PATH"]]))

    def run(program, url):
        [command] = re.findall(f"^{program} .*", OPERATIONS, re.MULTILINE)
        environment = os.environ | {"PATH": path, "TREESTILL_DATABASE_URL": url}
        subprocess.run(["sh", "-c", command], cwd=tmp_path, env=environment, check=True)

    run("pg_dump", deployment.settings["database_url"])

    with postgres.new_database(postgres_url) as url, Deployment(tmp_path / "restored", url) as restored:
        run("pg_restore", url)
        assert restored.host().finish(submission)["version"] == 1


def test_the_table_of_routes_is_the_specs():
    paths = json.loads(spec_text())["paths"]
    served = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}

    listed = re.findall(r"`((?:GET|POST|PUT|PATCH|DELETE) [^`]+)`", API)
    assert {route.replace("…", VERSION_PATH) for route in listed} == served


def test_every_setting_is_described():
    names = map(str.upper, Settings.model_fields)

    assert [name for name in names if f"`{name}`" not in OPERATIONS and f"`TREESTILL_{name}`" not in INPUTS] == []


@on_sqlite
def test_the_journals_and_the_controls_examples_run(deployment, tmp_path):
    server = deployment.host()
    server.distil("demo-loans", config={"algorithm": "cart", "stability_runs": 0, "attribution_calls": 0})
    server.explain("demo-loans", [samples.ROW], black_box=False)
    pages = "".join((ROOT / "docs" / f"{page}.md").read_text() for page in ("controls", "journal"))
    lines = "".join(re.findall(r"```sh\n(.*?)```", pages, re.DOTALL)).replace("http://127.0.0.1:8000", server.url)
    commands = re.findall(r"^treestill (.*)", lines, re.MULTILINE)

    subprocess.run(["sh", "-e", "-c", re.sub(r"(?m)^treestill .*", "", lines)], cwd=tmp_path, check=True)

    with contextlib.chdir(tmp_path):
        assert [deployment.run(*command.split(), url=server.url).returncode for command in commands] == [0] * 4
