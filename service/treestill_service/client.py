"""A typed client for Treestill's HTTP API. docs/client.md has examples."""

import os
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self, cast

from treestill._explain import Replay
from treestill._report import FidelityReport, checked_report
from treestill_service._batches.shapes import format_of as _format_of
from treestill_service._drift.shapes import VersionDrift
from treestill_service._explanations.shapes import Explanation, ReasonCodes
from treestill_service._governance.shapes import AliasPolicy, Approval, Decision, Hold, Retention
from treestill_service._journal.shapes import EntryKind, JournalEntry, SigningKeyRecord
from treestill_service._platform.access.shapes import Caller
from treestill_service._platform.jobs.shapes import Job
from treestill_service._platform.names import DEFAULT_REF
from treestill_service._transport import ApiError, File, Transport, server_url
from treestill_service._transport import api_path as _path
from treestill_service._transport import given as _given
from treestill_service._versions.shapes import (
    AliasMove,
    Description,
    ModelSummary,
    StoredEvaluation,
    VersionDiff,
    VersionDocument,
    VersionSummary,
)

if TYPE_CHECKING:
    from treestill._evidence import Bundle, VersionStanding

__all__ = ["ApiError", "Client"]

Ref = int | str
Time = datetime | str

_FOLLOW_SECONDS = 30
_ONE_PER_ROW = ("instances", "prediction_ids", "production_scores", "metadata", "supersedes")


class Client:
    """Every refusal raises `ApiError`. No retry stores anything twice.

    `url` and `api_key` default to TREESTILL_URL and TREESTILL_API_KEY. The key may be a token. With none, a pipeline's
    token or the session of `treestill login` is used. While a server that has answered before is
    away, or says to try later, a request is sent again for up to `patience` seconds. A `ref` that is left out means
    the live version or, with none, the newest that has neither failed its gate nor been rejected.
    """

    def __init__(self, url: str | None = None, api_key: str | None = None, *, patience: float = 60) -> None:
        self.url = server_url(url)
        self._api = Transport(self.url, api_key or os.environ.get("TREESTILL_API_KEY"), patience)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._api.close()

    def submit(
        self,
        name: str,
        model: File | None = None,
        data: File | None = None,
        *,
        evaluation: File | None = None,
        config: Mapping[str, Any] | None = None,
        gate: Mapping[str, Any] | None = None,
        tags: Mapping[str, str] | None = None,
        promote: str | None = None,
        base: Ref | None = None,
        baseline: Ref | None = None,
        keep_shape: bool = False,
        inputs: Mapping[str, Sequence[str]] | None = None,
    ) -> Job:
        """Start a distillation. A file is a path or bytes. With `base`, parts left out come from that version."""
        files = {"model": model, "data": data, "evaluation": evaluation}
        fields = {"config": config, "gate": gate, "tags": tags, "promote": promote, "base": base, "baseline": baseline}
        fields |= {"keep_shape": "true" if keep_shape else None, "inputs": inputs}
        return Job.model_validate(self._api.upload(_path("models", name, "distillations"), files, **fields))

    def wait(self, job: Job, progress: Callable[[Job], None] | None = None) -> Job:
        """Return the job once it has ended, however it did. `progress` is given each state on the way."""
        while job.status in ("queued", "running"):
            job = self.job(job.id, wait=0.5 if progress else 30)
            if progress:
                progress(job)
        return job

    def job(self, job_id: str, *, wait: float = 0) -> Job:
        return Job.model_validate(self._api.get(_path("jobs", job_id), wait=wait))

    def cancel(self, job: Job) -> Job:
        return Job.model_validate(self._api.send("POST", _path("jobs", job.id, "cancel")))

    def models(
        self, *, search: str | None = None, owner: str | None = None, standing: str | None = None
    ) -> Iterator[ModelSummary]:
        found = self._api.items(_path("models"), search=search, owner=owner, standing=standing)
        return map(ModelSummary.model_validate, found)

    def describe(self, name: str, *, owner: str | None = None, description: str | None = None) -> ModelSummary:
        """What is left out stays as it is. An empty text clears it."""
        body = _given(owner=owner, description=description)
        return ModelSummary.model_validate(self._api.send("PATCH", _path("models", name), json=body))

    def descriptions(self, name: str) -> Iterator[Description]:
        return map(Description.model_validate, self._api.items(_path("models", name, "descriptions")))

    def versions(self, name: str, *, tag: str | None = None, standing: str | None = None) -> Iterator[VersionSummary]:
        """Oldest first. `tag` is NAME=VALUE."""
        found = self._api.items(_path("models", name, "trees"), tag=tag, standing=standing)
        return map(VersionSummary.model_validate, found)

    def version(self, name: str, ref: Ref = DEFAULT_REF) -> VersionDocument:
        return VersionDocument.model_validate(self._api.get(_path("models", name, "trees", ref)))

    def fidelity(self, name: str, ref: Ref = DEFAULT_REF) -> FidelityReport:
        return checked_report(self._api.get(_path("models", name, "trees", ref, "fidelity")))

    def save_report(self, name: str, ref: Ref, path: str | os.PathLike[str]) -> None:
        """Write a version's printable report, as one HTML file."""
        self._api.download(_path("models", name, "trees", ref, "report.html"), path)

    def evaluate(
        self, name: str, data: File, ref: Ref = DEFAULT_REF, *, config: Mapping[str, Any] | None = None
    ) -> StoredEvaluation:
        path = _path("models", name, "trees", ref, "evaluations")
        return cast(StoredEvaluation, self._api.upload(path, {"data": data}, config=config))

    def drift(
        self,
        name: str,
        ref: Ref = DEFAULT_REF,
        *,
        since: Time | None = None,
        until: Time | None = None,
        label: str | int | None = None,
    ) -> VersionDrift:
        """Over stored explanations. It asks again for as long as `pending` falls, while a backlog is counted."""
        found: VersionDrift | None = None
        while True:
            path, earlier = _path("models", name, "trees", found["version"] if found else ref, "drift"), found
            found = cast(VersionDrift, self._api.get(path, since=since, until=until, label=label))
            if not found["pending"] or (earlier and found["pending"] >= earlier["pending"]):
                return found

    def diff(self, name: str, before: Ref, after: Ref) -> VersionDiff:
        return cast(VersionDiff, self._api.get(_path("models", name, "trees", before, "diff", after)))

    def alias(self, name: str, alias: str, *, as_of: Time | None = None) -> AliasMove:
        return AliasMove.model_validate(self._api.get(_path("models", name, "aliases", alias), as_of=as_of))

    def set_alias(
        self,
        name: str,
        alias: str,
        version: Ref,
        *,
        expected_version: int | None = None,
        reason: str | None = None,
        waiver: str | None = None,
    ) -> AliasMove:
        """With `expected_version`, move it only if it points there. An admin's `waiver` sets its policy aside."""
        path = _path("models", name, "aliases", alias)
        move = self._api.put(path, version=version, expected_version=expected_version, reason=reason, waiver=waiver)
        return AliasMove.model_validate(move)

    def explain(
        self,
        name: str,
        instances: Sequence[Mapping[str, Any]],
        ref: Ref = DEFAULT_REF,
        *,
        prediction_ids: Sequence[str | None] | None = None,
        black_box: bool = True,
        reasons_for: str | int | None = None,
        production_scores: Sequence[float | Sequence[float] | None] | None = None,
        as_of: Time | None = None,
        idempotency_key: str | None = None,
        calls: int | None = None,
        counterfactuals: Mapping[str, Any] | None = None,
        metadata: Sequence[Mapping[str, Any] | None] | None = None,
        supersedes: Sequence[str | None] | None = None,
    ) -> list[Explanation]:
        """Explain rows, which the server stores. None and NaN are missing values. Too much work is sent in parts."""
        body = _given(instances=instances, prediction_ids=prediction_ids, production_scores=production_scores)
        body |= _given(metadata=metadata, supersedes=supersedes, as_of=as_of)
        body |= _given(black_box=black_box, reasons_for=reasons_for, calls=calls, counterfactuals=counterfactuals)
        path, key = _path("models", name, "trees", ref, "explanations"), idempotency_key or str(uuid.uuid4())
        return self._explain_in_parts(path, body, key)

    def submit_batch(
        self,
        name: str,
        data: File,
        ref: Ref = DEFAULT_REF,
        *,
        id_column: str | None = None,
        score_column: str | Sequence[str] | None = None,
        only: str | int | None = None,
        reasons_for: str | int | None = None,
        calls: int | None = None,
        accept_columns: Sequence[str] | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        sheet: str | None = None,
    ) -> Job:
        """Start explaining each row of a table. `wait` for the job, and then `save_batch`."""
        options = _given(id_column=id_column, score_column=score_column, only=only, reasons_for=reasons_for)
        options |= _given(calls=calls, accept_columns=accept_columns, encoding=encoding, decimal=decimal, sheet=sheet)
        path = _path("models", name, "trees", ref, "batches")
        return Job.model_validate(self._api.upload(path, {"data": data}, options=options))

    def save_batch(self, job: Job, path: str | os.PathLike[str]) -> None:
        """Save a batch's explanations, in the format of the file's suffix: .csv, .parquet or .jsonl."""
        self._api.download(_path("jobs", job.id, "explanations"), path, format=_format_of(path))

    def save_rejections(self, job: Job, path: str | os.PathLike[str]) -> None:
        """Likewise, the rows that the batch could not read."""
        self._api.download(_path("jobs", job.id, "rejections"), path, format=_format_of(path))

    def reason_codes(self, name: str, *, sha256: str | None = None) -> ReasonCodes:
        """The model's table in force, or the earlier one with this hash."""
        return ReasonCodes.model_validate(self._api.get(_path("models", name, "reason-codes"), sha256=sha256))

    def set_reason_codes(
        self, name: str, codes: Sequence[Mapping[str, Any]], *, worded_for: str | int | None = None
    ) -> ReasonCodes:
        path = _path("models", name, "reason-codes")
        return ReasonCodes.model_validate(self._api.put(path, codes=codes, worded_for=worded_for))

    def explanation(self, explanation_id: str) -> Explanation:
        return cast(Explanation, self._api.get(_path("explanations", explanation_id)))

    def find_explanations(
        self,
        *,
        prediction_id: str | None = None,
        model: str | None = None,
        version: int | None = None,
        since: Time | None = None,
        until: Time | None = None,
        label: str | int | None = None,
    ) -> Iterator[Explanation]:
        """Stored explanations, oldest first."""
        filters = {"prediction_id": prediction_id, "model": model, "version": version, "since": since, "until": until}
        return self._api.items(_path("explanations"), **filters, label=label)

    def version_standing(self, explanation_id: str) -> "VersionStanding":
        return cast("VersionStanding", self._api.get(_path("explanations", explanation_id, "standing")))

    def replay(self, explanation_id: str) -> Replay:
        return cast(Replay, self._api.get(_path("explanations", explanation_id, "replay")))

    def bundle(self, explanation_id: str) -> "Bundle":
        return cast("Bundle", self._api.get(_path("explanations", explanation_id, "bundle")))

    def save_statement(self, explanation_id: str, path: str | os.PathLike[str]) -> None:
        """Write a decision's printable statement, as one HTML file."""
        self._api.download(_path("explanations", explanation_id, "statement.html"), path)

    def save_pack(self, name: str, prediction_ids: Sequence[str], path: str | os.PathLike[str]) -> None:
        """Write the audit pack of up to 1,000 decisions, as a zip for `treestill verify`."""
        self._api.download(_path("models", name, "audit-pack"), path, {"prediction_ids": [*prediction_ids]})

    def me(self) -> Caller:
        """Who the server takes this client for, and what it may do."""
        return Caller.model_validate(self._api.get(_path("me")))

    def journal(
        self, after: int = 0, *, model: str | None = None, kind: EntryKind | None = None, follow: bool = False
    ) -> Iterator[JournalEntry]:
        """The entries after this `seq`, in order. With `follow` it never ends, but waits for each next one."""
        while True:
            wait = _FOLLOW_SECONDS if follow else 0
            page = self._api.get(_path("journal"), after=after, model=model, kind=kind, wait=wait, limit=500)
            yield from page["items"]
            if not (follow or page["next"]):
                return
            after = page["after"]

    def checkpoint(self) -> dict[str, Any]:
        """The latest one. Save it as JSON for `treestill audit --checkpoint`."""
        return dict(self._api.get(_path("journal", "checkpoint")))

    def public_keys(self) -> Iterator[SigningKeyRecord]:
        """Those that have signed the journal, oldest first."""
        return map(SigningKeyRecord.model_validate, self._api.items(_path("journal", "keys")))

    def approve(
        self,
        name: str,
        ref: Ref,
        decision: Decision = "approved",
        *,
        comment: str | None = None,
        expires_at: Time | None = None,
    ) -> Approval:
        path = _path("models", name, "trees", ref, "approvals")
        return Approval.model_validate(self._api.post(path, decision=decision, comment=comment, expires_at=expires_at))

    def approvals(self, name: str, ref: Ref) -> Iterator[Approval]:
        return map(Approval.model_validate, self._api.items(_path("models", name, "trees", ref, "approvals")))

    def alias_policy(self, name: str, alias: str) -> AliasPolicy:
        return AliasPolicy.model_validate(self._api.get(_path("models", name, "aliases", alias, "policy")))

    def set_alias_policy(
        self,
        name: str,
        alias: str,
        *,
        require_gate: bool = False,
        require_approval: bool = False,
        gate: Mapping[str, Any] | None = None,
    ) -> AliasPolicy:
        path = _path("models", name, "aliases", alias, "policy")
        policy = self._api.put(path, require_gate=require_gate, require_approval=require_approval, gate=gate)
        return AliasPolicy.model_validate(policy)

    def hold(self, reason: str, *, model: str | None = None, prediction_id: str | None = None) -> Hold:
        made = self._api.post(_path("holds"), reason=reason, model=model, prediction_id=prediction_id)
        return Hold.model_validate(made)

    def release_hold(self, hold_id: str, *, reason: str | None = None) -> Hold:
        return Hold.model_validate(self._api.post(_path("holds", hold_id, "release"), reason=reason))

    def holds(self, *, active: bool | None = None) -> Iterator[Hold]:
        return map(Hold.model_validate, self._api.items(_path("holds"), active=active))

    def retention(self, name: str) -> Retention:
        return Retention.model_validate(self._api.get(_path("models", name, "retention")))

    def set_retention(self, name: str, explanation_days: float | None) -> Retention:
        """None keeps explanations for good."""
        path = _path("models", name, "retention")
        return Retention.model_validate(self._api.send("PUT", path, json={"explanation_days": explanation_days}))

    def _explain_in_parts(self, path: str, body: dict[str, Any], key: str) -> list[Explanation]:
        """The server checks every row before it refuses them for their work, so no part is left to fail on one."""
        try:
            return cast(list[Explanation], self._api.send("POST", path, json=body, key=key)["explanations"])
        except ApiError as error:
            if not (size := error.problem.get("most_instances")):
                raise
        explanations = []
        for start in range(0, len(body["instances"]), size):
            part = body | {name: body[name][start : start + size] for name in _ONE_PER_ROW if name in body}
            explanations += self._explain_in_parts(path, part, str(uuid.uuid5(uuid.NAMESPACE_URL, f"{key} {start}")))
        return explanations
