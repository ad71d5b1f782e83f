"""Explains instances, and stores the explanations before anyone sees them."""

import asyncio
from dataclasses import replace
from datetime import datetime, timedelta

from treestill_service._actions.service import Service
from treestill_service._base.ids import now, timestamp
from treestill_service._base.names import DEFAULT_REF
from treestill_service._base.problems import Problem
from treestill_service._serving.decisions import require_superseded
from treestill_service._serving.explaining import Answerer, Question
from treestill_service._store.aliases import version_as_of
from treestill_service._store.database import Database
from treestill_service._store.explanations import stored_bodies
from treestill_service._store.idempotency import IdempotencyKey
from treestill_service._store.versions import LATEST

_CLOCK_SKEW = timedelta(minutes=5)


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
    asked, ref = ref, await service.catalogue.named(model, ref, as_of)
    question = replace(question, stamp=stamp_of(ref))
    if as_of is not None:
        stamp = {"retrospective": True, "as_of": timestamp(as_of), "alias": asked, **question.stamp}
        question = replace(question, stamp=stamp, codes_as_of=as_of)
        if not (asked == DEFAULT_REF and ref.isdigit()):
            ref = str(await asyncio.to_thread(_version_then, service.database, model, ref, as_of))
    answers = await Answerer(service.settings, service.catalogue, service.black_boxes).answer(model, ref, question)
    if key is None:
        await service.ledger.record(answers)
    elif not await service.ledger.record(answers, lambda connection: key.claim(connection, answers.ids)):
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
