"""How the report's templates and the web view's are filled in. It draws nothing, so it is quick to import."""

import base64
import hashlib
from importlib.resources import files

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from treestill._base.wording import counted, percent
from treestill._render import spelling
from treestill._render.formulas import TASK_WORDS
from treestill._render.metrics import ACCURACY_METRICS, METRICS, leaf_fidelity_words

REPORT_CSS = (files(__package__) / "templates" / "report.css").read_text(encoding="utf-8")
_DIGEST = base64.b64encode(hashlib.sha256(REPORT_CSS.encode()).digest()).decode()
REPORT_POLICY = f"default-src 'none'; style-src 'sha256-{_DIGEST}'; img-src data:; base-uri 'none'; form-action 'none'"
_GRADES = {"good": "✓ Good", "fair": "△ Fair", "poor": "✗ Poor", "unverified": "? Unverified"}


def _printable(value: object) -> object:
    return spelling.visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def template_environment(*loaders: BaseLoader) -> Environment:
    """Return an environment that escapes every value, and finds the report's templates after those of `loaders`."""
    environment = Environment(
        loader=ChoiceLoader([*loaders, PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "few_levels": spelling.few_levels,
        "percent": percent,
        "ratio": spelling.ratio,
        "rounded": spelling.rounded,
        "signed": spelling.signed,
        "thousands": "{:,}".format,
        "fidelity_words": leaf_fidelity_words,
    }
    environment.globals |= {"GRADES": _GRADES, "TASK_WORDS": TASK_WORDS, "REPORT_CSS": Markup(REPORT_CSS)}
    environment.globals |= {"METRICS": METRICS, "ACCURACY_METRICS": ACCURACY_METRICS}
    return environment


_templates = template_environment()


def render(template: str, /, **values: object) -> str:
    return _templates.get_template(template).render(values)
