"""How the report's templates and the web view's are filled in. It draws nothing, so it is quick to import."""

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from treestill._base.wording import counted, percent
from treestill._render import spelling
from treestill._render.metrics import METRICS, leaf_fidelity_words
from treestill._render.scales import TASK_WORDS

_GRADES = {"good": "✓ Good", "fair": "△ Fair", "poor": "✗ Poor", "unverified": "? Unverified"}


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
    environment.globals |= {"GRADES": _GRADES, "METRICS": METRICS, "TASK_WORDS": TASK_WORDS}
    return environment


def _printable(value: object) -> object:
    return spelling.visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value
