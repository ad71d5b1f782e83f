"""The client's methods for the journal, approvals, policies and holds."""

import uuid
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from treestill_service._governance.shapes import AliasPolicy, Approval, Decision, Hold, Retention
from treestill_service._journal.shapes import EntryKind, JournalEntry, SigningKeyRecord
from treestill_service._platform.access.shapes import Caller
from treestill_service._transport import Transport, api_path, given

_FOLLOW_SECONDS = 30


class Governing:
    _transport: Transport

    def me(self) -> Caller:
        """Who the server takes this client for, and what it may do."""
        return Caller.model_validate(self._get(api_path("me")))

    def journal(
        self, after: int = 0, *, model: str | None = None, kind: EntryKind | None = None, follow: bool = False
    ) -> Iterator[JournalEntry]:
        """The entries after this `seq`, in order. With `follow` it never ends, but waits for each next one."""
        while True:
            wait = _FOLLOW_SECONDS if follow else 0
            page = self._get(api_path("journal"), after=after, model=model, kind=kind, wait=wait, limit=500)
            yield from page["items"]
            if not (follow or page["next"]):
                return
            after = page["after"]

    def checkpoint(self) -> dict[str, Any]:
        """The latest one. Save it as JSON for `treestill audit --checkpoint`."""
        return dict(self._get(api_path("journal", "checkpoint")))

    def public_keys(self) -> Iterator[SigningKeyRecord]:
        """Those that have signed the journal, oldest first."""
        return map(SigningKeyRecord.model_validate, self._items(api_path("journal", "keys")))

    def approve(
        self,
        name: str,
        ref: int | str,
        decision: Decision = "approved",
        *,
        comment: str | None = None,
        expires_at: datetime | str | None = None,
    ) -> Approval:
        body = given(decision=decision, comment=comment, expires_at=expires_at)
        return Approval.model_validate(self._post(api_path("models", name, "trees", ref, "approvals"), body))

    def approvals(self, name: str, ref: int | str) -> Iterator[Approval]:
        return map(Approval.model_validate, self._items(api_path("models", name, "trees", ref, "approvals")))

    def alias_policy(self, name: str, alias: str) -> AliasPolicy:
        return AliasPolicy.model_validate(self._get(api_path("models", name, "aliases", alias, "policy")))

    def set_alias_policy(
        self,
        name: str,
        alias: str,
        *,
        require_gate: bool = False,
        require_approval: bool = False,
        gate: Mapping[str, Any] | None = None,
    ) -> AliasPolicy:
        body = given(require_gate=require_gate, require_approval=require_approval, gate=gate)
        path = api_path("models", name, "aliases", alias, "policy")
        return AliasPolicy.model_validate(self._transport.send("PUT", path, json=body))

    def hold(self, reason: str, *, model: str | None = None, prediction_id: str | None = None) -> Hold:
        body = given(reason=reason, model=model, prediction_id=prediction_id)
        return Hold.model_validate(self._post(api_path("holds"), body))

    def release_hold(self, hold_id: str, *, reason: str | None = None) -> Hold:
        return Hold.model_validate(self._post(api_path("holds", hold_id, "release"), given(reason=reason)))

    def holds(self, *, active: bool | None = None) -> Iterator[Hold]:
        return map(Hold.model_validate, self._items(api_path("holds"), active=active))

    def retention(self, name: str) -> Retention:
        return Retention.model_validate(self._get(api_path("models", name, "retention")))

    def set_retention(self, name: str, explanation_days: float | None) -> Retention:
        """None keeps explanations for good."""
        path = api_path("models", name, "retention")
        return Retention.model_validate(self._transport.send("PUT", path, json={"explanation_days": explanation_days}))

    def _post(self, path: str, body: Mapping[str, Any]) -> Any:
        return self._transport.send("POST", path, json=body, key=str(uuid.uuid4()))

    def _get(self, path: str, **parameters: Any) -> Any:
        return self._transport.send("GET", path, params=given(**parameters) or None)

    def _items(self, path: str, **parameters: Any) -> Iterator[Any]:
        page = self._get(path, limit=500, **parameters)
        yield from page["items"]
        while page["next"]:
            page = self._get(f"{path}?{page['next'].partition('?')[2]}")  # Its path repeats any prefix in our URL.
            yield from page["items"]
