"""Legal holds, and what each covers. Placing one takes the lock that deleting takes, so no deletion can overtake it."""

from collections.abc import Collection

import sqlalchemy as sa

from treestill_service._governance.shapes import Hold
from treestill_service._journal.queries.entries import append, place_of
from treestill_service._journal.queries.tree import lock_journal
from treestill_service._platform.access.principals import LOCAL_USER, Principal, Warrant
from treestill_service._platform.database.columns import visible_to
from treestill_service._platform.database.evidence_tables import hold_releases, holds
from treestill_service._platform.database.idempotency import IdempotencyKey
from treestill_service._platform.database.paging import Part, Window
from treestill_service._platform.database.tables import explanation_bodies, explanations
from treestill_service._platform.problems import Problem

_HOLDS = sa.select(
    holds,
    hold_releases.c.created_at.label("released_at"),
    hold_releases.c.created_by.label("released_by"),
    hold_releases.c.reason.label("release_reason"),
).outerjoin(hold_releases)
_IN_FORCE = holds.c.id.not_in(sa.select(hold_releases.c.id).correlate(None))
_OF_THE_MODEL = sa.or_(holds.c.model.is_(None), holds.c.model == explanations.c.model)
_ON_ITS_PREDICTION = sa.and_(holds.c.prediction_id == explanations.c.prediction_id, _OF_THE_MODEL)
_ON_A_WHOLE_MODEL = sa.select(holds.c.id).where(_IN_FORCE, holds.c.prediction_id.is_(None))


def place_hold(
    connection: sa.Connection,
    model: str | None,
    prediction_id: str | None,
    warrant: Warrant,
    key: IdempotencyKey | None,
) -> Hold:
    lock_journal(connection)
    placed = append(connection, "hold", key, model=model, prediction_id=prediction_id, **vars(warrant))
    return find_hold(connection, LOCAL_USER, placed.id)


def release_hold(connection: sa.Connection, principal: Principal, hold_id: str, warrant: Warrant) -> Hold:
    """Releasing twice keeps the first release."""
    lock_journal(connection)
    if find_hold(connection, principal, hold_id).released_at is None:
        append(connection, "hold_release", id=hold_id, **vars(warrant))
    return find_hold(connection, principal, hold_id)


def find_hold(connection: sa.Connection, principal: Principal, hold_id: str) -> Hold:
    row = connection.execute(_HOLDS.where(holds.c.id == hold_id, visible_to(principal, holds.c.model))).first()
    if row is None:
        raise Problem(404, "hold_not_found", f"There is no hold '{hold_id:.60}'.", cure="GET /v1/holds lists them.")
    return Hold.model_validate(row)


def list_holds(
    connection: sa.Connection, principal: Principal, window: Window, *, active: bool | None, model: str | None = None
) -> Part[Hold]:
    """A hold across models counts as one of each `model`."""
    query = _HOLDS.where(visible_to(principal, holds.c.model))
    if active is not None:
        query = query.where(_IN_FORCE if active else ~_IN_FORCE)
    if model is not None:
        query = query.where(sa.or_(holds.c.model == model, holds.c.model.is_(None)))
    return window.fetch(connection, query, place_of("hold", holds.c.id), Hold.model_validate)


def held_explanations(connection: sa.Connection, ids: Collection[str]) -> dict[str, str]:
    """Return those that are held, each with the id of a hold."""
    whole = sa.and_(holds.c.prediction_id.is_(None), holds.c.model == explanations.c.model)
    pairs = sa.select(explanations.c.id, holds.c.id).where(explanations.c.id.in_(ids), _IN_FORCE)
    found = (connection.execute(pairs.where(covers)).all() for covers in (whole, _ON_ITS_PREDICTION))
    return {explanation_id: hold_id for rows in found for explanation_id, hold_id in rows}


def hold_on_models(connection: sa.Connection, models: Collection[str]) -> str | None:
    return connection.scalar(_ON_A_WHOLE_MODEL.where(holds.c.model.in_(models)).limit(1))


def hold_on_prediction(connection: sa.Connection, model: str, prediction_id: str) -> str | None:
    """Return a hold that would cover an explanation with this id."""
    named = sa.select(holds.c.id).where(_IN_FORCE, holds.c.prediction_id == prediction_id)
    of_the_model = sa.or_(holds.c.model.is_(None), holds.c.model == model)
    return hold_on_models(connection, [model]) or connection.scalar(named.where(of_the_model).limit(1))


def hold_on_version(connection: sa.Connection, model: str, version: int) -> str | None:
    """A held explanation is of no use without its version."""
    stored = sa.exists().where(explanation_bodies.c.id == explanations.c.id)
    its_own = sa.and_(explanations.c.model == model, explanations.c.version == version, stored)
    through_one = sa.select(holds.c.id).join(explanations, _ON_ITS_PREDICTION).where(_IN_FORCE, its_own)
    return hold_on_models(connection, [model]) or connection.scalar(through_one.limit(1))


def on_hold(what: str, hold_id: str) -> Problem:
    cure = f"POST /v1/holds/{hold_id}/release ends the hold."
    return Problem(409, "on_hold", f"{what} is under a legal hold, so it was not deleted.", {"hold_id": hold_id}, cure)
