"""Turns a request's instances into finished explanations. The ledger then stores them."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import orjson

from treestill._base import DataError, ModelError
from treestill._inputs import Instances
from treestill._tree import Label
from treestill_service._base.ids import new_ids, now, timestamp
from treestill_service._serving.black_boxes import BlackBoxes
from treestill_service._serving.catalogue import ServedVersion
from treestill_service._store.answers import Answers

Result = TypeVar("Result")

# Up to this many values take about as long as handing them to a thread.
_CELLS_ON_THE_LOOP = 200


@dataclass(frozen=True, kw_only=True)
class Question:
    """What was asked. The lists have one entry per instance, and `stamp` adds members to each explanation."""

    instances: Sequence[Any]
    asked_by: str | None
    prediction_ids: Sequence[str | None] | None = None
    black_box: bool = True
    reasons_for: Label | None = None
    production_scores: Sequence[float | Sequence[float] | None] | None = None
    stamp: Mapping[str, Any] = field(default_factory=dict)


async def answer(black_boxes: BlackBoxes, version: ServedVersion, question: Question) -> Answers:
    """Explain every instance, or raise `DataError` for the first that cannot be read."""
    size = len(question.instances) * len(version.signature.columns)
    rows = await _sized(size, version.reader.read, question.instances)
    outputs, failure = None, None
    if question.black_box:
        try:
            outputs = await black_boxes.predict(version, rows)
        except ModelError as error:
            failure = str(error)
    return await _sized(size, _write_up, version, question, rows, outputs, failure)


async def _sized(cells: int, work: Callable[..., Result], *arguments: Any) -> Result:
    return work(*arguments) if cells <= _CELLS_ON_THE_LOOP else await asyncio.to_thread(work, *arguments)


def _write_up(
    version: ServedVersion, question: Question, rows: Instances, outputs: list[list[float]] | None, failure: str | None
) -> Answers:
    stored, count, moment = version.stored, len(question.instances), now()
    ids = new_ids(moment, count)
    prediction_ids = question.prediction_ids or [None] * count
    shared = {
        "created_at": timestamp(moment),
        "created_by": question.asked_by,
        "model": stored.model,
        "version": stored.version,
        "tree_sha256": stored.sha256,
        "model_sha256": stored.model_sha256,
        **question.stamp,
    }
    bodies, disagreements = [], 0
    for index, instance in enumerate(question.instances):
        heading = {
            "id": ids[index],
            "prediction_id": prediction_ids[index],
            **shared,
            "instance": _named(version, instance),
        }
        try:
            body = version.explainer.explain(
                rows.rows[index],
                outputs[index] if outputs else None,
                failure=failure,
                reasons_for=question.reasons_for,
                production=question.production_scores[index] if question.production_scores else None,
                warnings=rows.warnings[index],
            )
            bodies.append(orjson.dumps(heading | body))
        except orjson.JSONEncodeError as error:
            raise DataError(f"instances[{index}] is too deeply nested or too odd to be stored: {error}.") from None
        except DataError as error:
            raise DataError(f"instances[{index}]: {error}", error.code) from None
        disagreements += body["agrees"] is False
    return Answers(
        model=stored.model,
        version=stored.version,
        created_at=moment,
        created_by=question.asked_by,
        ids=ids,
        prediction_ids=prediction_ids,
        bodies=bodies,
        disagreements=disagreements,
    )


def _named(version: ServedVersion, instance: Any) -> Any:
    """Store a list of values with its features' names."""
    return dict(zip(version.tree.feature_names, instance, strict=True)) if isinstance(instance, list) else instance
