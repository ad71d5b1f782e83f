"""What a report says of a version that has no model file, where it would have asked the black box."""

from collections.abc import Iterator

from treestill._assess.rules import Rules
from treestill._assess.shapes import Importance
from treestill._assess.verdict import UNCHECKED_REASONS, Finding
from treestill._base.errors import NO_MODEL_FILE
from treestill._base.wording import listed

UNAVAILABLE = dict.fromkeys(("reasons", "attributions", "reliance", "interactions", "rules_broken"), NO_MODEL_FILE)


def unchecked_findings(rules: Rules, importance: list[Importance]) -> Iterator[Finding]:
    """A rule that could not be tried must not read as one that was kept."""
    yield UNCHECKED_REASONS
    if names := [*dict.fromkeys([*(group["name"] for group in rules.prohibited), *rules.directions])]:
        yield Finding("good", f"The rules on {listed(names, 20, joiner='and')} were not checked. {NO_MODEL_FILE}")
    used = {entry["feature"] for entry in importance if entry["share"] > 0}
    for group in rules.prohibited:
        if used.intersection(group["columns"]):
            text = f"The tree uses {group['name']}, which is prohibited. The scores go with it, whether or not"
            yield Finding("good", f"{text} the model reads it.")
