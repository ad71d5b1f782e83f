"""Turns a request's instances into finished explanations. The ledger then stores them."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, TypeVar

import orjson

from treestill._base import DataError, ModelError
from treestill._explain import Asked, CounterfactualRequest, Explainer, ExplanationBody, Oracle, ReasonTable
from treestill._inputs import Instances, by_scores
from treestill._tree import Label
from treestill_service._base.ids import new_ids, now, timestamp
from treestill_service._base.settings import Settings
from treestill_service._serving.black_boxes import BlackBoxes
from treestill_service._serving.catalogue import Catalogue, ServedVersion
from treestill_service._serving.decisions import as_stored
from treestill_service._store.answers import Answers

Result = TypeVar("Result")

# Up to this many values take about as long as handing them to a thread.
_CELLS_ON_THE_LOOP = 200
_MOST_COUNTERFACTUAL_ROWS = 100


@dataclass(frozen=True, kw_only=True)
class Question:
    """What was asked. The lists have one entry per instance, and `stamp` adds members to each explanation."""

    instances: Sequence[Any]
    asked_by: str | None
    prediction_ids: Sequence[str | None] | None = None
    black_box: bool = True
    reasons_for: Label | None = None
    production_scores: Sequence[float | Sequence[float] | None] | None = None
    calls: int | None = None
    counterfactuals: CounterfactualRequest | None = None
    metadata: Sequence[Mapping[str, Any] | None] | None = None
    supersedes: Sequence[str | None] | None = None
    decided_row: Mapping[str, Any] = field(default_factory=dict)  # A stored decision's, whose spellings stand.
    codes_as_of: datetime | None = None
    stamp: Mapping[str, Any] = field(default_factory=dict)


class Answerer:
    """Used from the event loop only."""

    def __init__(self, settings: Settings, catalogue: Catalogue, black_boxes: BlackBoxes) -> None:
        self._seconds, self._catalogue, self._black_boxes = settings.attribution_seconds, catalogue, black_boxes

    async def answer(self, model: str, ref: str, question: Question) -> Answers:
        """Explain every instance, or raise `DataError` for the first that cannot be read."""
        version, table = await self._catalogue.find_with_codes(model, ref, question.codes_as_of)
        attributor = await self._catalogue.proxies.attributor(version.stored.id)
        explainer, asked = Explainer(version.tree, version.wording, attributor), _asked(question, version, table)
        explainer.check(asked, with_black_box=question.black_box)
        size = len(question.instances) * len(version.signature.columns)
        rows = await _sized(size, version.reader.read, question.instances)

        oracle = await self._consult(version, rows) if question.black_box else Oracle()
        await _sized(size, _check_spelling, version, question, rows, oracle)
        if attributor is None or oracle.outputs is None or not (explainer.calls_for(asked) or asked.counterfactuals):
            ready = None
            if attributor is not None and size <= _CELLS_ON_THE_LOOP:
                ready = await self._catalogue.proxies.passes.attribute(attributor, rows.rows, oracle.outputs)
            return await _sized(size, write_up, version, question, explainer.explain(rows, asked, oracle, ready))
        walker = await self._catalogue.proxies.walker(version.stored.id, attributor)
        with self._black_boxes.asking(version) as ask:
            oracle = replace(oracle, ask=ask, walker=walker, deadline=time.monotonic() + self._seconds)
            return await asyncio.to_thread(write_up, version, question, explainer.explain(rows, asked, oracle))

    async def _consult(self, version: ServedVersion, rows: Instances) -> Oracle:
        try:
            return Oracle(outputs=await self._black_boxes.predict(version, rows))
        except ModelError as error:
            return Oracle(failure=str(error))


def _check_spelling(version: ServedVersion, question: Question, rows: Instances, oracle: Oracle) -> None:
    is_scored = by_scores(oracle.outputs, question.production_scores, version.wording.same_output)
    version.spellcheck.check_rows(
        rows.rows, lambda at, found: question.decided_row.get(found.column) == found.text or is_scored(at, found)
    )


def _asked(question: Question, version: ServedVersion, table: ReasonTable | None) -> Asked:
    if question.counterfactuals and len(question.instances) > _MOST_COUNTERFACTUAL_ROWS:
        detail = f"A request for counterfactuals may have {_MOST_COUNTERFACTUAL_ROWS} instances. Send fewer at a time."
        raise DataError(detail, "invalid_request")
    return Asked(
        reasons_for=question.reasons_for,
        production_scores=question.production_scores,
        calls=question.calls,
        counterfactuals=question.counterfactuals and question.counterfactuals.without(version.signature.unused_columns),
        table=table,
    )


async def _sized(cells: int, work: Callable[..., Result], *arguments: Any) -> Result:
    return work(*arguments) if cells <= _CELLS_ON_THE_LOOP else await asyncio.to_thread(work, *arguments)


def write_up(version: ServedVersion, question: Question, explained: Iterator[ExplanationBody]) -> Answers:
    made = list(explained)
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
    for index, (instance, body) in enumerate(zip(question.instances, made, strict=True)):
        kept, warnings = as_stored(version.reader, _named(version, instance))
        body["warnings"] = [*body["warnings"], *warnings]
        heading = {
            "id": ids[index],
            "prediction_id": prediction_ids[index],
            **shared,
            "instance": kept,
            "metadata": question.metadata[index] if question.metadata else None,
            "supersedes": question.supersedes[index] if question.supersedes else None,
        }
        try:
            # Copied, as orjson's result keeps its whole buffer, which can be fifty times the text.
            bodies.append(bytes(memoryview(orjson.dumps(heading | body))))
        except orjson.JSONEncodeError as error:
            raise DataError(f"instances[{index}] is too deeply nested or too odd to be stored: {error}.") from None
        disagreements += body["agrees"] is False
    return Answers(
        model=stored.model,
        version=stored.version,
        created_at=moment,
        created_by=question.asked_by,
        ids=ids,
        prediction_ids=prediction_ids,
        labels=[answer["label"] if (answer := body["black_box"]) else None for body in made],
        supersedes=question.supersedes or [None] * count,
        bodies=bodies,
        disagreements=disagreements,
        read_row=lambda instance: version.reader.read([instance]).rows,
    )


def _named(version: ServedVersion, instance: Any) -> Any:
    """Store a list of values with its features' names."""
    return version.reader.named(instance) if isinstance(instance, list) else instance
