"""Version 2 of the schema: a pilot's members, and amendments to running studies."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    """Create the tables `amendments` and `members`."""
    op.create_table(
        "amendments",
        sa.Column("position", sa.Integer, sa.ForeignKey("ledger.position"), primary_key=True),
        sa.Column("study", sa.String(64), sa.ForeignKey("studies.id"), nullable=False),
        sa.Column("record", sa.Text, nullable=False),
    )
    op.create_table(
        "members",
        sa.Column("enrolment", sa.String(32), primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("invited", sa.Double, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
        sa.Column("first_certificate", sa.Text),
        sa.Column("revoked", sa.Double),
    )
