"""Explains a request's instances, and stores the explanations before anyone sees them.

Small requests for one version wait in one queue. Those that are there when its turn comes share one look at the
database, one pass through the model and the proxy, and one commit. A large request takes a turn of its own.
"""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import accumulate, chain, filterfalse
from typing import Any, NamedTuple

import orjson

from treestill._attribute import CounterfactualRequest
from treestill._base import MOST_ATTRIBUTION_CALLS, DataError, ModelError, TreestillError, listed
from treestill._explain import Asked, Heading, Oracle
from treestill._tables import Instances
from treestill._tree import Label
from treestill_service._explanations.queries.stored import require_superseded, stored_bodies
from treestill_service._explanations.queries.storing import Request, store_requests
from treestill_service._explanations.recording import Recorded, record_rows, second_row_warnings, worded
from treestill_service._platform import metrics
from treestill_service._platform.database.idempotency import IdempotencyKey
from treestill_service._platform.grouping import Queues
from treestill_service._platform.ids import new_ids, now, timestamp
from treestill_service._platform.problems import Problem
from treestill_service._platform.service import Service
from treestill_service._versions.black_boxes import BlackBoxes
from treestill_service._versions.catalogue import Catalogue, Explaining, ServedVersion

_CLOCK_SKEW = timedelta(minutes=5)
_MOST_COUNTERFACTUAL_ROWS = 100
_SMALL_ROWS, _SMALL_CALLS = 4, 8192
_STATUS_OF_FAULT = {"model_timeout": 503, "model_crashed": 503, "storage_full": 507}
_MARKS_OF_A_RECORD = ("id", "prediction_id", "created_at", "created_by", "metadata", "supersedes")


@dataclass(frozen=True, kw_only=True)
class Question:
    """What was asked. The lists have one entry per instance."""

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
    as_of: datetime | None = None
    key: IdempotencyKey | None = None
    decided_row: dict[str, Any] = field(default_factory=dict)  # A stored decision's, whose spellings stand.


class Explained(NamedTuple):
    """`texts` are JSON, and may be worded only as they are taken. `sizes` are their lengths."""

    texts: Iterable[bytes]
    sizes: Sequence[int]


async def explain(service: Service, model: str, ref: str, question: Question) -> Explained:
    """Return the stored explanations: new ones, or those that the question's key was given the first time."""
    most_rows = min(_SMALL_ROWS, 1 + service.settings.max_request_calls // MOST_ATTRIBUTION_CALLS // 2)
    is_small = len(question.instances) <= most_rows and (question.calls or 0) <= _SMALL_CALLS
    if is_small and not (question.counterfactuals or question.as_of or question.supersedes):
        # Questions that go together differ only in their rows. A retry is found out when its key is claimed.
        alike = (model, ref, question.black_box, question.reasons_for, question.calls)
        return await service[Queues].submit(alike, question, lambda turn: _take_turn(service, model, ref, turn))
    return await service[Queues].alone(service.database, question.key, lambda: _alone(service, model, ref, question))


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
    _, recorded = await asyncio.to_thread(_record, service, served.stored.model, str(served.stored.version), [question])
    return {name: value for name, value in orjson.loads(recorded.texts[0]).items() if name not in _MARKS_OF_A_RECORD}


def _take_turn(service: Service, model: str, ref: str, questions: list[Question]) -> Sequence[Explained | Exception]:
    """If they cannot be answered together, each is tried alone, so that one bad row costs no other its answer."""
    try:
        return _answer(service, model, ref, questions)
    except TreestillError as error:
        if len(questions) == 1:
            return [_recalled(service, questions[0]) or error]
    answers: list[Explained | Exception] = []
    for question in questions:
        try:
            answers += _take_turn(service, model, ref, [question])
        except Exception as error:
            answers.append(error)
    return answers


def _alone(service: Service, model: str, ref: str, question: Question) -> Explained:
    if earlier := _recalled(service, question):
        return earlier
    if question.as_of is not None and question.as_of > now() + _CLOCK_SKEW:
        raise Problem(422, "invalid_request", f"as_of is in the future: it is now {timestamp(now())}.")
    if question.counterfactuals and len(question.instances) > _MOST_COUNTERFACTUAL_ROWS:
        detail = f"A request for counterfactuals may have {_MOST_COUNTERFACTUAL_ROWS} instances. Send fewer at a time."
        raise DataError(detail, "invalid_request")
    with service.database.read() as connection:
        require_superseded(connection, model, question.supersedes or ())
    [answer] = _answer(service, model, ref, [question])
    if isinstance(answer, Exception):
        raise answer
    return answer


def _answer(service: Service, model: str, ref: str, questions: list[Question]) -> list[Explained | Exception]:
    """Raises only before anything is stored."""
    explaining, recorded = _record(service, model, ref, questions)
    ends = [0, *accumulate(len(question.instances) for question in questions)]
    parts = [*map(slice, ends, ends[1:])]
    requests = [Request(recorded.records[part], one.key) for one, part in zip(questions, parts, strict=True)]
    answers: list[Explained | Exception] = []
    disagrees = (recorded.figure("agrees") == 0).tolist()
    stored = store_requests(service.database, explaining.recorder, requests)
    for question, part, request, is_stored in zip(questions, parts, requests, stored, strict=True):
        if is_stored:
            metrics.EXPLANATIONS.inc(len(request.records))
            metrics.DISAGREEMENTS.inc(sum(disagrees[part]) * question.black_box)
            answers.append(Explained(recorded.texts[part] or worded(explaining, request.records), recorded.sizes[part]))
            continue
        try:
            answers.append(_recalled(service, question) or RuntimeError("A claimed key has no request."))
        except Problem as problem:
            answers.append(problem)
    return answers


def _record(service: Service, model: str, ref: str, questions: list[Question]) -> tuple[Explaining, Recorded]:
    first, moment = questions[0], now()
    with service.database.read() as connection:
        explaining = service[Catalogue].explaining(connection, model, ref, first.as_of)
    version, explainer = explaining.version, explaining.explainer
    asked = Asked(
        reasons_for=first.reasons_for,
        production_scores=[*chain.from_iterable(_each(one, one.production_scores) for one in questions)],
        calls=first.calls,
        counterfactuals=first.counterfactuals and first.counterfactuals.without(version.signature.unused_columns),
        table=explaining.table,
    )
    explainer.check(asked, with_black_box=first.black_box)
    rows = Instances([row for one in questions for row in version.reader.read(one.instances).cells], version.reader)
    headed = [heading for one in questions for heading in _headings(explaining, one, moment)]
    headings = [heading for heading, _ in headed]
    with service.database.read() if any(one.prediction_ids for one in questions) else contextlib.nullcontext() as own:
        warnings = second_row_warnings(own, explaining, headings, rows) if own else {}
    for at, (_, dropped) in enumerate(headed):
        if dropped:
            warnings[at] = [dropped, *warnings.get(at, ())]

    is_asked = first.black_box and not version.signature.score_columns
    try:
        with service[BlackBoxes].asking(version) if is_asked else contextlib.nullcontext() as ask:
            oracle = (
                explainer.consult(ask, rows.columns, explaining.walker) if ask else Oracle(walker=explaining.walker)
            )
            # Rows are checked before their work is counted, so that a request which must be split has no other fault.
            explainer.check_spelling(rows, asked, oracle, first.decided_row)
            if len(questions) == 1:
                explainer.check_work(rows, asked, oracle, service.settings.max_request_calls)
            return explaining, record_rows(explaining, rows, asked, oracle, headings, warnings)
    except ModelError as error:
        detail = f"The black box failed, so nothing was stored. {error}"
        raise Problem(_STATUS_OF_FAULT.get(error.code, 422), error.code, detail) from None


def _headings(explaining: Explaining, question: Question, moment: datetime) -> Iterator[tuple[Heading, str | None]]:
    """Yield each row's heading, and a warning if it had keys that the model does not read. Those are not stored."""
    reader, made = explaining.version.reader, timestamp(moment)
    stamp: Mapping[str, Any] = explaining.stamp
    if question.as_of:
        stamp = {"retrospective": True, "as_of": timestamp(question.as_of), **stamp}
    own = (_each(question, part) for part in (question.prediction_ids, question.metadata, question.supersedes))
    ids = new_ids(moment, len(question.instances))
    for record_id, instance, name, labels, earlier in zip(ids, question.instances, *own, strict=True):
        instance, warning = reader.named(instance) if isinstance(instance, list) else instance, None
        if extra := reader.unread_keys(instance):
            opening = f"The model does not read {listed(extra)}, so {'it was' if len(extra) == 1 else 'they were'}"
            warning = f"{opening} not stored. To keep something with a decision, send it in 'metadata'."
            instance = {key: instance[key] for key in filterfalse(set(extra).__contains__, instance)}
        metadata = None if labels is None else orjson.dumps(labels).decode()
        keys = None if (sent := [*instance]) == reader.names else sent
        values = [*instance.values()]
        yield Heading(record_id, name, made, question.asked_by, stamp, values, keys, metadata, earlier), warning


def _each(question: Question, entries: Sequence[Any] | None) -> Sequence[Any]:
    return entries or [None] * len(question.instances)


def _recalled(service: Service, question: Question) -> Explained | None:
    if question.key is None:
        return None
    with service.database.read() as connection:
        texts = stored_bodies(connection, ids) if (ids := question.key.recall(connection)) else []
    return Explained(texts, [*map(len, texts)]) if texts else None
