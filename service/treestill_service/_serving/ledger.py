"""Stores explanations before they are sent, with one commit for all the requests that are waiting."""

from treestill_service._base import metrics
from treestill_service._base.problems import Problem
from treestill_service._serving.decisions import warn_of_second_rows
from treestill_service._serving.grouping import Grouper
from treestill_service._store.answers import Answers, Precondition, store_answers
from treestill_service._store.database import Database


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
