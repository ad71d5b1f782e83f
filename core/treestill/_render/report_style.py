"""The report's stylesheet, and the content security policy that allows it and nothing else."""

import base64
import hashlib
from importlib.resources import files

REPORT_CSS = (files(__package__) / "templates" / "report.css").read_text(encoding="utf-8")
_DIGEST = base64.b64encode(hashlib.sha256(REPORT_CSS.encode()).digest()).decode()
REPORT_POLICY = f"default-src 'none'; style-src 'sha256-{_DIGEST}'; img-src data:; base-uri 'none'; form-action 'none'"
