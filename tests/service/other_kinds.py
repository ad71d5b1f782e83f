"""A kind of job for tests. A child imports it by name, so it is not in a test's own file."""

import asyncio
import contextlib

import orjson

from treestill_service._actions.explain import explain
from treestill_service._actions.service import Service
from treestill_service._jobs.kinds import JobKind, Outcome
from treestill_service._serving.explaining import Question


def explain_the_request(workshop, run):
    question = Question(instances=[run.request], asked_by=run.created_by, prediction_ids=[run.job_id])
    with contextlib.closing(Service(workshop.settings, workshop.database)) as service:
        [stored] = asyncio.run(explain(service, run.model, "latest", question))
    return orjson.loads(stored)["version"]


def name_the_version(connection, run, version):
    return Outcome(version=version)


EXPLAINING = JobKind(name="explaining", lane="short", work=explain_the_request, commit=name_the_version)
