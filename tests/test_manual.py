"""The README and the library's pages hold true."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from treestill._base.config import Config

ROOT = Path(__file__).parents[1]
README, DOCS = ROOT / "README.md", ROOT / "docs"


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_readmes_walk_through_runs(server, name):
    [script] = (block for block in blocks(README, "sh") if "curl" in block)
    script = script.replace("http://127.0.0.1:8000", server.url).replace("/loans/", f"/{name}/")

    printed = subprocess.check_output(["sh", "-e", "-c", script], cwd=ROOT, text=True)

    job, end = json.JSONDecoder().raw_decode(printed)
    [explanation] = json.loads(printed[end:])["explanations"]
    assert (job["status"], explanation["model"], explanation["agrees"]) == ("succeeded", name, True)


@pytest.mark.parametrize("page", ["python", "algorithms", "fidelity", "exports", "reasons", "scores"])
def test_the_librarys_examples_run(page, capsys):
    exec("\n".join(blocks(DOCS / f"{page}.md", "python")), {})

    assert capsys.readouterr().out


@pytest.mark.parametrize("page", [README, *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in text_of(README)] == []


def test_every_config_key_is_described():
    assert [key for key in Config.model_fields if f"`{key}`" not in text_of(DOCS / "config.md")] == []
