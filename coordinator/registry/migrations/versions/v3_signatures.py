"""Version 3 of the schema: the ledger's signatures, and records that no other table holds."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    """Add the column `signature`, two indexes and the table `statements`."""
    op.add_column("ledger", sa.Column("signature", sa.Text))
    op.create_index("studies_position", "studies", ["position"])
    op.create_index("jobs_position", "jobs", ["position"])
    op.create_table(
        "statements",
        sa.Column("position", sa.Integer, sa.ForeignKey("ledger.position"), primary_key=True),
        sa.Column("record", sa.Text, nullable=False),
    )
