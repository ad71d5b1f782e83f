"""The demo, and on it the commands of the pages on workflows and exports."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.deployment import eventually, spawn
from tests.support.forked import Forked
from tests.support.postgres import free_port

ROOT = Path(__file__).parents[2]


@pytest.fixture
def start_demo(deployment):
    started = []

    def start(port, launch=Forked):
        log = deployment.directory / f"demo-{len(started)}.log"
        log.touch()
        process = launch(["demo", "--port", str(port)], deployment.environment(), log)
        started.append(process)
        eventually(lambda: "Still serving" in log.read_text() or process.poll() is not None, 400)
        return process, log.read_text()

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_the_demo_runs_twice_and_its_pages_commands_work(deployment, start_demo, tmp_path):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    first, shown = start_demo(port, spawn)
    for words in ("100% succeeded", "credit_score <=", "Verdict (good)", "Reasons for 'declined'", f"{url}/\n"):
        assert words in shown

    rival, refusal = start_demo(port)
    assert (rival.wait(60), "--port" in refusal, "Traceback" in refusal) == (2, True, False)
    first.send_signal(signal.SIGINT)
    assert first.wait(60) == 0

    _, shown = start_demo(port)
    assert "An earlier run made version 1" in shown

    (tmp_path / "service").symlink_to(ROOT / "service")
    (tmp_path / "docs" / "images").mkdir(parents=True)
    environment = deployment.environment(url=url) | {"no_proxy": "127.0.0.1"}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    for page in (
        "exports",
        "fidelity",
        "validation",
        "drift",
        "batches",
        "life-cycle",
        "ci",
        "client",
        "audit",
        "reasons",
    ):
        text = (ROOT / "docs" / f"{page}.md").read_text("utf-8").replace("http://127.0.0.1:8000", url)
        for language, runner in (("sh", ["sh", "-ec"]), ("python", [sys.executable, "-c"])):
            script = "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))
            result = subprocess.run([*runner, script], env=environment, cwd=tmp_path, capture_output=True, text=True)
            assert result.returncode == 0, (page, result.stdout[-1000:], result.stderr[-1000:])
            assert '"type":"about:blank"' not in result.stdout, page
    assert "This row ends here" in (tmp_path / "docs" / "images" / "tree.svg").read_text("utf-8")


def test_a_demo_that_is_refused_stops_and_says_why(deployment, start_demo):
    deployment.run("keys", "create", "someone", "--scope", "read")
    process, shown = start_demo(free_port())
    assert (process.wait(60), "key" in shown, "Traceback" in shown) == (2, True, False)
