"""A seeded slice of Schemathesis. For a longer run, set TREESTILL_TEST_EXAMPLES and TREESTILL_TEST_SEED."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support import samples
from tests.support.marks import on_postgres

pytestmark = on_postgres

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Many of the requests name things that exist, so that successful answers are checked too.
CONFIG = """
[dictionaries]
names = {{ values = ["loans"] }}
refs = {{ values = ["1", "2", "latest", "live"] }}
ids = {{ values = ["{job}", "{explanation}"] }}

[parameters]
"path.name" = {{ dictionary = "names", probability = 0.7 }}
"path.ref" = {{ dictionary = "refs", probability = 0.7 }}
"path.other" = {{ dictionary = "refs", probability = 0.7 }}
"path.id" = {{ dictionary = "ids", probability = 0.5 }}
"query.wait" = 0
"""


def test_no_request_gets_a_server_error_or_an_answer_off_its_schema(deployment, tmp_path):
    server = deployment.serve()
    job = server.distil("loans")
    server.distil("loans", samples.loan_model(debt_effect=1.0), promote="live")
    [explanation] = server.explain("loans", [samples.ROW], "1", prediction_ids=["loan-1042"])
    (tmp_path / "schemathesis.toml").write_text(CONFIG.format(job=job["id"], explanation=explanation["id"]))
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{server.url}/openapi.json",
        f"--checks={CHECKS}",
        "--phases=examples,fuzzing",
        f"--max-examples={os.environ.get('TREESTILL_TEST_EXAMPLES', 8)}",
        f"--seed={os.environ.get('TREESTILL_TEST_SEED', 0)}",
        "--suppress-health-check=all",
        "--request-timeout=120",
        "--generation-database=none",
    ]

    # Erasure comes last, or it would leave the other routes nothing to answer with.
    for selection in ("--exclude-tag=erasure", "--include-tag=erasure"):
        result = subprocess.run([*command, selection], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout[-8000:] + result.stderr
    answered = {line["route"] for line in server.events("request") if line["status"] == 200}
    assert len(answered) >= 15
    assert server.events("unexpected_error") == []
