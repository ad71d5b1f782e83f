"""Stores explanations before they are sent, with one commit for all the requests that are waiting."""

from functools import partial

from treestill_service._base import metrics
from treestill_service._serving.grouping import Grouper
from treestill_service._store.answers import Answers, Precondition, store_answers
from treestill_service._store.database import Database


class Ledger:
    def __init__(self, database: Database) -> None:
        self._writer: Grouper[tuple[Answers, Precondition | None], bool] = Grouper(partial(store_answers, database))

    async def record(self, answers: Answers, precondition: Precondition | None = None) -> bool:
        """Return once the answers are durable, or with False if the precondition declined them."""
        stored = await self._writer.submit((answers, precondition))
        if stored:
            metrics.EXPLANATIONS.inc(len(answers.ids))
            metrics.DISAGREEMENTS.inc(answers.disagreements)
        return stored
