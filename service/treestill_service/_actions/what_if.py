"""Answers for a row that nobody decided on. Nothing is stored, journalled or counted as an explanation."""

from typing import Any

import orjson

from treestill._explain import CounterfactualRequest
from treestill_service._actions.service import Service
from treestill_service._serving.catalogue import ServedVersion
from treestill_service._serving.explaining import Answerer, Question

_MARKS_OF_A_RECORD = ("id", "prediction_id", "created_at", "created_by", "metadata", "supersedes")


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
    answerer = Answerer(service.settings, service.catalogue, service.black_boxes)
    answers = await answerer.answer(served.stored.model, str(served.stored.version), question)
    return {name: value for name, value in orjson.loads(answers.bodies[0]).items() if name not in _MARKS_OF_A_RECORD}
