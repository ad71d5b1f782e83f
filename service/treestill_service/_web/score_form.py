"""The fields for what production gave a row. A version with no model file has no other way to know the decision."""

from collections.abc import Mapping
from dataclasses import dataclass

from treestill._inputs import Doubt, read_number
from treestill_service._serving.catalogue import ServedVersion


@dataclass(frozen=True)
class ScoreField:
    key: str
    label: str
    text: str
    question: str | None


@dataclass(frozen=True)
class ScoreForm:
    """`scores` is None if the fields are all empty, or while any has a question."""

    fields: list[ScoreField]
    scores: list[float] | None


def score_form(served: ServedVersion, posted: Mapping[str, str]) -> ScoreForm:
    labels = {f"score-{index}": label for index, label in enumerate(_labels(served))}
    texts = {key: posted.get(key, "").strip() for key in labels}
    read = {key: read_number(text) for key, text in texts.items()} if any(texts.values()) else {}
    questions = {key: one.words for key, one in read.items() if isinstance(one, Doubt)}
    fields = [ScoreField(key, label, texts[key], questions.get(key)) for key, label in labels.items()]
    scores = [one for one in read.values() if not isinstance(one, Doubt)]
    return ScoreForm(fields, scores if scores and not questions else None)


def _labels(served: ServedVersion) -> list[str]:
    tree = served.tree
    if served.stored.model_sha256:
        return []
    if tree.classes:
        return [f"Probability of “{label}”" for label in tree.classes[tree.task == "binary" :]]
    return [f"Output “{name}”" for name in tree.document["outputs"]]
