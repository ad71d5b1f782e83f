"""What an explanation records of the decision besides its reasons, and its warnings about that."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import orjson

from treestill._base import TreestillError, listed
from treestill._tables import InstanceReader
from treestill_service._explanations.queries.stored import known_ids, last_bodies
from treestill_service._explanations.queries.storing import Answers, Precondition, store_answers
from treestill_service._platform import metrics
from treestill_service._platform.database.connections import Database
from treestill_service._platform.grouping import Grouper
from treestill_service._platform.problems import Problem

_IDS_PER_QUERY = 5000


def as_stored(reader: InstanceReader, instance: Any) -> tuple[Any, list[str]]:
    """Return an instance without the keys that the model does not read, and a warning if it had any."""
    if not (extra := reader.unread_keys(instance)):
        return instance, []
    opening = f"The model does not read {listed(extra)}, so {'it was' if len(extra) == 1 else 'they were'}"
    dropped = set(extra)
    kept = {key: value for key, value in instance.items() if key not in dropped}
    return kept, [f"{opening} not stored. To keep something with a decision, send it in 'metadata'."]


def require_superseded(database: Database, model: str, ids: Sequence[str | None]) -> None:
    wanted = list(filter(None, ids))
    with database.read() as connection:
        for start in range(0, len(wanted), _IDS_PER_QUERY):
            some = set(wanted[start : start + _IDS_PER_QUERY])
            if unknown := some - known_ids(connection, model, some):
                cure = "Give an explanation's own id, not its prediction id."
                detail = f"'supersedes' names {min(unknown)!r:.60}, which is no explanation of '{model}'. {cure}"
                raise Problem(422, "invalid_request", detail)


def warn_of_second_rows(database: Database, requests: Sequence[Answers]) -> None:
    """Add a warning, in place, to each body whose prediction id last had another row, unless it supersedes that."""
    wanted: dict[str, set[str]] = defaultdict(set)
    for answers in requests:
        wanted[answers.model].update(filter(None, answers.prediction_ids))
    if not any(wanted.values()):
        return
    with database.read() as connection:
        last: dict[tuple[str, str], str | bytes] = {
            (model, prediction_id): body
            for model, ids in wanted.items()
            for prediction_id, body in last_bodies(connection, model, ids).items()
        }
    for answers in requests:
        for index, prediction_id in enumerate(answers.prediction_ids):
            if prediction_id is None:
                continue
            if earlier := last.get((answers.model, prediction_id)):
                answers.bodies[index] = _compared(answers, answers.bodies[index], earlier)
            last[answers.model, prediction_id] = answers.bodies[index]


def _compared(answers: Answers, body: bytes, earlier_body: str | bytes) -> bytes:
    """The warning quotes nothing of the earlier row, which may be erased while this one stays."""
    try:
        new, earlier = orjson.loads(body), orjson.loads(earlier_body)
        earlier_id, instances = earlier["id"], (new["instance"], earlier["instance"])
    except (ValueError, LookupError, TypeError):  # One damaged record must not fail every request in the group.
        return body
    if new.get("supersedes") == earlier_id or _are_one_row(answers, *instances):
        return body
    new["warnings"].append(
        f"This prediction_id already has an explanation of a different row: {earlier_id}. Both are kept. "
        "If this one replaces it, send that id in 'supersedes'."
    )
    return orjson.dumps(new)


def _are_one_row(answers: Answers, new: Any, earlier: Any) -> bool:
    try:
        return bool(new == earlier or answers.read_row(new) == answers.read_row(earlier))
    except TreestillError:  # It was for a version with other features.
        return False


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._writer: Grouper[tuple[Answers, Precondition | None], bool] = Grouper(self._store)

    async def record(self, answers: Answers, precondition: Precondition | None = None) -> bool:
        """Return once the answers are durable, or with False if the precondition declined them.

        Raises 410 if their version has been withdrawn meanwhile.
        A body may gain a warning here, so send `answers.bodies` as they are afterwards.
        """
        stored = await self._writer.submit((answers, precondition))
        if stored:
            metrics.EXPLANATIONS.inc(len(answers.ids))
            metrics.DISAGREEMENTS.inc(answers.disagreements)
        return stored

    def _store(self, requests: list[tuple[Answers, Precondition | None]]) -> list[bool | Problem]:
        # Groups come through here one at a time, so no earlier request to this process can be missed.
        warn_of_second_rows(self._database, [answers for answers, _ in requests])
        return store_answers(self._database, requests)
