"""Drift's alarms, and the counts behind them. The counts are derived, so they are no records, and can be made again."""

import sqlalchemy as sa

from treestill_service._platform.database.columns import Moment, Name, authorship, required, version_reference
from treestill_service._platform.database.tables import table

# All of a version's explanations up to this number in the journal are in its blocks.
# `finding` is how the last measurement of all of them came out, at `found_at`.
drift_cursors = table(
    "drift_cursors",
    version_reference(primary_key=True, autoincrement=False),
    required("seq", sa.BigInteger),
    sa.Column("finding", sa.Text),
    sa.Column("found_at", Moment),
)

# A version's `size` explanations of one hour whose numbers in the journal are in one range. An erasure among them makes
# `tally` null until they are counted again. `hour` counts from 1970.
drift_blocks = table(
    "drift_blocks",
    version_reference(primary_key=True),
    required("hour", sa.Integer, primary_key=True),
    required("first_seq", sa.BigInteger, primary_key=True),
    required("last_seq", sa.BigInteger),
    required("first_id", Name),
    required("last_id", Name),
    required("size", sa.Integer),
    required("left_out", sa.Integer),
    sa.Column("tally", sa.LargeBinary),
)

# A record that drift was found to have started, or to have ended.
drift_alarms = table(
    "drift_alarms",
    required("id", Name, primary_key=True),
    version_reference(),
    required("drifted", sa.Boolean),
    *authorship(),
)
