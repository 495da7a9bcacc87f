"""The schema as the newest migration leaves it."""

from sqlalchemy import Column, Double, ForeignKey, Index, Integer, MetaData, String, Table, Text

SCHEMA_VERSION = "3"

metadata = MetaData()


def _position() -> Column[int]:
    """The ledger entry that vouches for a row."""
    return Column("position", Integer, ForeignKey("ledger.position"), nullable=False)


ledger = Table(
    "ledger",
    metadata,
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("entry", Text, nullable=False),
    Column("hash", String(64), nullable=False),
    Column("signature", Text),
)

studies = Table(
    "studies",
    metadata,
    Column("id", String(64), primary_key=True),
    Column("submission", Text, nullable=False),
    _position(),
    Index("studies_position", "position"),
)

# The key allows a study one checkpoint for each sequence, so a chain cannot fork.
checkpoints = Table(
    "checkpoints",
    metadata,
    Column("study", String(64), ForeignKey("studies.id"), primary_key=True),
    Column("sequence", Text, primary_key=True),
    Column("id", String(64), nullable=False),
    Column("weights", String(64), nullable=False),
    _position(),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", String(64), primary_key=True),
    Column("study", String(64), ForeignKey("studies.id"), nullable=False),
    Column("record", Text, nullable=False),
    _position(),
    Index("jobs_position", "position"),
)

amendments = Table(
    "amendments",
    metadata,
    Column("position", Integer, ForeignKey("ledger.position"), primary_key=True),
    Column("study", String(64), ForeignKey("studies.id"), nullable=False),
    Column("record", Text, nullable=False),
)

# The record of each event that has no table of its own.
statements = Table(
    "statements",
    metadata,
    Column("position", Integer, ForeignKey("ledger.position"), primary_key=True),
    Column("record", Text, nullable=False),
)

# A row for each invitation. Times are Unix seconds. `expires` is of its newest certificate.
members = Table(
    "members",
    metadata,
    Column("enrolment", String(32), primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("invited", Double, nullable=False),
    Column("expires", Double, nullable=False),
    Column("first_certificate", Text),
    Column("revoked", Double),
)
