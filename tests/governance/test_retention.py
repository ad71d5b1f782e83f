"""When the sweeper applies a retention period."""

import threading

from treestill_service._governance import erasing as retain
from treestill_service._governance.shapes import Retention
from treestill_service._platform.ids import now


def test_a_period_that_is_set_again_is_applied_again_and_a_failure_stops_no_other_model(monkeypatch):
    def period(model):
        return Retention(model=model, explanation_days=30, created_at=now())

    first, stopping, swept = period("m"), threading.Event(), []
    looks = [first, first, Retention(model="m"), period("m")]

    def policies(_database):
        if len(looks) == 1:
            stopping.set()
        return {"broken": period("broken"), "m": looks.pop(0)}

    def sweep(_database, policy, _days, _stopping):
        if policy.model == "broken":
            raise OSError
        swept.append(len(looks))

    for name, value in {"_LOOK_SECONDS": 0.001, "_policies": policies, "_sweep": sweep}.items():
        monkeypatch.setattr(retain, name, value)
    retain.keep_sweeping(None, stopping)
    assert swept == [3, 0]
