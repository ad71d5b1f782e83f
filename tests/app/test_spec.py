import json
from pathlib import Path

from treestill_service._app.spec import spec_text

SPEC = Path(__file__).parents[2] / "openapi" / "openapi.json"


def test_the_committed_spec_is_current():
    is_current = SPEC.read_text() == spec_text()
    assert is_current, "Run: python -m treestill_service._app.spec > openapi/openapi.json"


def test_no_two_schemas_share_a_title():
    titles = [schema["title"] for schema in json.loads(SPEC.read_text())["components"]["schemas"].values()]
    assert len(set(titles)) == len(titles)
