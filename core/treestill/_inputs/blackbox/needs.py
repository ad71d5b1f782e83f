"""Decides which of a model's outputs may be the one to explain, and which inputs it takes to compute those."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from treestill._inputs.blackbox.description import Description, OutputDescription, output_of

# ML.NET gives out every column of its pipeline, as "<column>.output", and always calls its predictions these.
_ML_NET_LABEL, _ML_NET_SCORES = "PredictedLabel.output", ("Probability.output", "Score.output")


@dataclass(frozen=True)
class Needs:
    outputs: list[str]
    inputs: Collection[str]


def needs_of(description: Description, choices: Sequence[str] | None) -> Needs:
    """Beside chosen outputs, keep those that need no other input: a label names the classes of its scores."""
    outputs = {output["name"]: output for output in description["outputs"]}
    candidates = _predictions(description["outputs"])
    chosen = [output_of(choice, outputs) for choice in choices or ()]
    if not chosen or not set(chosen) <= outputs.keys():
        chosen = [*candidates, *(name for name in chosen if name in outputs)]
    inputs = {source for name in chosen for source in outputs[name]["sources"]}
    inputs = inputs or {each["name"] for each in description["inputs"]}
    kept = {*chosen, *(name for name in candidates if inputs.issuperset(outputs[name]["sources"]))}
    return Needs([name for name in outputs if name in kept], inputs)


def _predictions(outputs: Sequence[OutputDescription]) -> list[str]:
    names = [output["name"] for output in outputs]
    if scores := [name for name in _ML_NET_SCORES if name in names]:
        return [name for name in names if name in (_ML_NET_LABEL, scores[0])]
    return [output["name"] for output in outputs if not output["is_echo"]] or names
