"""One model's answer to one row, in words."""

from collections.abc import Mapping
from typing import Any

from treestill._explain import TARGET_ALREADY_MET
from treestill._render import output_parts, rounded
from treestill._tree import FrozenTree

_WHO = {"black_box": "Black box", "production": "Production", "surrogate": "Surrogate tree"}


def answer_words(tree: FrozenTree | None, answer: Mapping[str, Any] | None) -> dict[str, str] | None:
    if answer is None:
        return None
    parts = output_words(tree, answer["output"])
    if (label := answer["label"]) is not None:
        return {"figure": f"Class {label}" if str(label).isdigit() else str(label), "detail": parts}
    if len(answer["output"]) == 1:
        return {"figure": rounded(answer["output"][0], 6), "detail": ""}
    return {"figure": f"{len(answer['output'])} outputs", "detail": parts}


def output_words(tree: FrozenTree | None, output: list[float]) -> str:
    if tree is None or tree.task == "regression":
        return ", ".join(map(rounded, output))
    parts = [f"{name} =\N{NO-BREAK SPACE}{figure}" for name, figure in output_parts(tree, output)]
    return ", ".join(parts[:3]) + (", …" if parts[3:] else "")


def was_searched(explanation: Mapping[str, Any]) -> bool:
    """A row that is at its target has an empty list of counterfactuals too, though none was looked for."""
    return explanation.get("counterfactuals") is not None and TARGET_ALREADY_MET not in explanation["warnings"]


def before_and_after(
    tree: FrozenTree, decision: Mapping[str, Any], tried: Mapping[str, Any] | None
) -> list[tuple[str, dict[str, str] | None, dict[str, str] | None]]:
    """Return a line for each model, so that one's answer is never set against another's."""
    return [
        (name, answer_words(tree, decision[who]), answer_words(tree, tried[who]) if tried else None)
        for who, name in _WHO.items()
        if who != "production" or decision[who]
    ]
