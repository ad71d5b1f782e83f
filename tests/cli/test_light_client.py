"""The command works with only the packages that `client/pyproject.toml` asks for."""

import json
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support import samples

ROOT = Path(__file__).parents[2]
LIGHT, FULL = (tomllib.loads((ROOT / path / "pyproject.toml").read_text())["project"] for path in ("client", "."))


def needed(requirements):
    for requirement in map(Requirement, requirements):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield (found := metadata.distribution(requirement.name))
            yield from needed(found.requires or ())


@pytest.fixture
def light(server, tmp_path):
    """Run the command in an interpreter that can see only the source and those packages."""
    (site := tmp_path / "site").mkdir()
    links = {file.parts[0]: found for found in needed(LIGHT["dependencies"]) for file in found.files}
    for name in links.keys() - {"..", "__pycache__"}:
        (site / name).symlink_to(links[name].locate_file(name))
    path = os.pathsep.join(map(str, [site, ROOT / "core", ROOT / "service"]))
    environment = {"PYTHONPATH": path, "TREESTILL_URL": server.url, "HOME": str(tmp_path)}

    def run(line, status=0):
        command = [sys.executable, "-S", "-m", "treestill_service", *line.split()]
        ended = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert (ended.returncode, "Traceback" in ended.stderr) == (status, False), ended.stderr
        return ended.stdout if status == 0 else ended.stderr

    return run


def test_it_asks_for_nothing_that_the_whole_does_not():
    assert set(LIGHT["dependencies"]) < set(FULL["dependencies"])
    assert LIGHT["scripts"] == FULL["scripts"]


def test_what_talks_to_a_server_works_and_prints_the_same(light, treestill, name, tmp_path):
    (tmp_path / "model.onnx").write_bytes(samples.loan_model())
    (tmp_path / "data.csv").write_bytes(samples.loan_csv())
    (tmp_path / "few.csv").write_text(samples.loan_table(5).to_csv(index=False))
    (tmp_path / "config.json").write_text(json.dumps(samples.QUICK | {"algorithm": "auto"}))
    (tmp_path / "gate.json").write_text(json.dumps({"checks": [{"metric": "holdout.r2", "max": 99}]}))
    files = "--model model.onnx --data data.csv --config config.json --gate gate.json"
    light(f"distill {name} {files} --promote live --output gate.xml --output gate.md")
    light(f"explain {name} --prediction-id p {' '.join(f'{key}={value}' for key, value in samples.ROW.items())}")
    light(f"explain {name} --rows few.csv --output reasons.csv")
    assert len((tmp_path / "reasons.csv").read_text().splitlines()) == 6
    light(f"approve {name} 1")
    (tmp_path / "ids").write_text("p\n")
    for line in (f"pack {name} --ids ids --output pack.zip", f"promote {name} next 1", f"describe {name} --owner us"):
        light(line)
    assert "decisions.csv" in zipfile.ZipFile(tmp_path / "pack.zip").namelist()
    (tmp_path / "codes.json").write_text(json.dumps({"codes": [{"code": "A", "text": "Low", "columns": ["income"]}]}))
    assert "Low" in light(f"reason-codes {name} --set codes.json")
    for line in (f"list {name}", f"show {name}", f"explain {name} --prediction-id p", f"drift {name}"):
        assert re.findall(r"\S+", light(line)) == re.findall(r"\S+", treestill(*line.split()).stdout)


@pytest.mark.parametrize("line", ["serve", "keys list", "verify a", "convert a --data a --output c"])
def test_the_rest_says_what_to_install(light, line, tmp_path):
    (tmp_path / "a").write_text("{}")
    assert "pip install" in light(line, status=2)
