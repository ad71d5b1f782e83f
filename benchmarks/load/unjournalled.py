"""The peer for the journal's cost: the real command, but its explanations get no entry. Its database fails an audit."""

import re

from treestill_service.__main__ import main
from treestill_service._explanations.queries import storing
from treestill_service._journal.notary import Notary

if __name__ == "__main__":
    without, count = re.subn(r"entries AS \(.*?\n\), ", "", storing._POSTGRES_INSERT, flags=re.DOTALL)  # noqa: SLF001
    assert count == 1
    vars(storing).update(_POSTGRES_INSERT=without, digests_of=lambda *_: {})
    Notary.keep_sealing = lambda *_: None
    main()
