"""Explains instances, and stores the explanations before anyone sees them."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

import orjson

from treestill._attribute import Ask, CounterfactualRequest, Walker
from treestill._base import DataError, ModelError
from treestill._explain import Asked, Explainer, ExplanationBody, Oracle, ReasonTable
from treestill._tree import Label
from treestill_service._explanations.ledger import Ledger, as_stored, require_superseded
from treestill_service._explanations.queries.stored import stored_bodies
from treestill_service._explanations.queries.storing import Answers
from treestill_service._platform.database.connections import Database
from treestill_service._platform.database.idempotency import IdempotencyKey
from treestill_service._platform.ids import new_ids, now, timestamp
from treestill_service._platform.names import DEFAULT_REF
from treestill_service._platform.problems import Problem
from treestill_service._platform.service import Service
from treestill_service._platform.settings import Settings
from treestill_service._versions.black_boxes import BlackBoxes
from treestill_service._versions.catalogue import Catalogue, ServedVersion
from treestill_service._versions.queries.aliases import version_as_of
from treestill_service._versions.queries.versions import LATEST

_PASSING_FAULTS = ("model_timeout", "model_crashed")
_MOST_COUNTERFACTUAL_ROWS = 100
_CLOCK_SKEW = timedelta(minutes=5)
_MARKS_OF_A_RECORD = ("id", "prediction_id", "created_at", "created_by", "metadata", "supersedes")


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
    decided_row: dict[str, Any] = field(default_factory=dict)  # A stored decision's, whose spellings stand.
    codes_as_of: datetime | None = None
    stamp: Mapping[str, Any] = field(default_factory=dict)


class Answerer:
    """Used from the event loop only."""

    def __init__(self, settings: Settings, catalogue: Catalogue, black_boxes: BlackBoxes) -> None:
        self._most_calls, self._catalogue, self._black_boxes = settings.max_request_calls, catalogue, black_boxes

    async def answer(self, model: str, ref: str, question: Question) -> Answers:
        """Explain every instance, or raise `DataError` for the first that cannot be read."""
        version, table = await self._catalogue.find_with_codes(model, ref, question.codes_as_of)
        explainer = await self._catalogue.proxies.explainer(version)
        asked = replace(_asked(question, version, table), most_calls=self._most_calls)
        if not question.black_box or version.signature.score_columns:
            return await asyncio.to_thread(_answer, version, explainer, question, asked, None, None)
        walker = await self._catalogue.proxies.walker(version.stored.id, explainer.attributor)
        with self._black_boxes.asking(version) as ask:
            try:
                return await asyncio.to_thread(_answer, version, explainer, question, asked, ask, walker)
            except ModelError as error:
                status = 503 if error.code in _PASSING_FAULTS else 507 if error.code == "storage_full" else 422
                raise Problem(status, error.code, f"The black box failed, so nothing was stored. {error}") from None


def _answer(
    version: ServedVersion,
    explainer: Explainer,
    question: Question,
    asked: Asked,
    ask: Ask | None,
    walker: Walker | None,
) -> Answers:
    # The rows are read first, so that a request which is refused for its size can be split with no more to mend.
    rows = version.reader.read(question.instances)
    explainer.check(asked, with_black_box=question.black_box)
    oracle = explainer.consult(ask, rows.columns, walker) if ask else Oracle()
    explainer.check_spelling(rows, asked, oracle, question.decided_row)
    facts = explainer.facts(rows, asked, oracle)
    return write_up(version, question, iter(explainer.format.wording(asked.table).explanations(facts)))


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


async def explain(
    service: Service,
    model: str,
    ref: str,
    question: Question,
    *,
    as_of: datetime | None = None,
    key: IdempotencyKey | None = None,
) -> list[bytes]:
    """Return the stored explanations as JSON: new ones, or those that `key` was given the first time."""
    if key is not None and (earlier := await asyncio.to_thread(_recall, service.database, key)):
        return earlier
    if question.supersedes:
        await asyncio.to_thread(require_superseded, service.database, model, question.supersedes)
    if as_of is not None and as_of > now() + _CLOCK_SKEW:
        raise Problem(422, "invalid_request", f"as_of is in the future: it is now {timestamp(now())}.")
    asked, ref = ref, await service[Catalogue].named(model, ref, as_of)
    question = replace(question, stamp=stamp_of(ref))
    if as_of is not None:
        stamp = {"retrospective": True, "as_of": timestamp(as_of), "alias": asked, **question.stamp}
        question = replace(question, stamp=stamp, codes_as_of=as_of)
        if not (asked == DEFAULT_REF and ref.isdigit()):
            ref = str(await asyncio.to_thread(_version_then, service.database, model, ref, as_of))
    answers = await Answerer(service.settings, service[Catalogue], service[BlackBoxes]).answer(model, ref, question)
    if key is None:
        await service[Ledger].record(answers)
    elif not await service[Ledger].record(answers, lambda connection: key.claim(connection, answers.ids)):
        return await asyncio.to_thread(_recall, service.database, key)
    return answers.bodies


def stamp_of(ref: str) -> dict[str, str]:
    return {} if ref in (LATEST, DEFAULT_REF) or ref.isdigit() else {"alias": ref}


def _recall(database: Database, key: IdempotencyKey) -> list[bytes]:
    with database.read() as connection:
        ids = key.recall(connection)
        return stored_bodies(connection, ids) if ids else []


def _version_then(database: Database, model: str, ref: str, as_of: datetime) -> int:
    with database.read() as connection:
        return version_as_of(connection, model, ref, as_of)


async def what_if(
    service: Service,
    served: ServedVersion,
    decided: Any,
    instance: Any,
    counterfactuals: CounterfactualRequest | None = None,
) -> dict[str, Any]:
    """Return what the row's explanation would say, less all that would let it pass for a record.

    `decided` is the instance of the stored decision that it starts from.
    """
    (row,) = served.reader.read([decided]).rows
    question = Question(instances=[instance], asked_by=None, counterfactuals=counterfactuals, decided_row=row)
    answerer = Answerer(service.settings, service[Catalogue], service[BlackBoxes])
    answers = await answerer.answer(served.stored.model, str(served.stored.version), question)
    return {name: value for name, value in orjson.loads(answers.bodies[0]).items() if name not in _MARKS_OF_A_RECORD}
