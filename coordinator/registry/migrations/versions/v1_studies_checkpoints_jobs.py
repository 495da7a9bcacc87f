"""Version 1 of the schema: studies, checkpoints, finished jobs and the ledger."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    """Create the first tables, and the triggers that keep the ledger append-only."""
    digest = sa.String(64)
    op.create_table(
        "ledger",
        sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("entry", sa.Text, nullable=False),
        sa.Column("hash", digest, nullable=False),
    )
    op.create_table(
        "studies",
        sa.Column("id", digest, primary_key=True),
        sa.Column("submission", sa.Text, nullable=False),
        sa.Column("position", sa.Integer, sa.ForeignKey("ledger.position"), nullable=False),
    )
    op.create_table(
        "checkpoints",
        sa.Column("study", digest, sa.ForeignKey("studies.id"), primary_key=True),
        sa.Column("sequence", sa.Text, primary_key=True),
        sa.Column("id", digest, nullable=False),
        sa.Column("weights", digest, nullable=False),
        sa.Column("position", sa.Integer, sa.ForeignKey("ledger.position"), nullable=False),
    )
    op.create_table(
        "jobs",
        sa.Column("id", digest, primary_key=True),
        sa.Column("study", digest, sa.ForeignKey("studies.id"), nullable=False),
        sa.Column("record", sa.Text, nullable=False),
        sa.Column("position", sa.Integer, sa.ForeignKey("ledger.position"), nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        op.execute(
            "CREATE FUNCTION ledger_refuse() RETURNS trigger LANGUAGE plpgsql "
            "AS $$ BEGIN RAISE EXCEPTION 'the ledger is append-only'; END $$"
        )
        op.execute(
            "CREATE TRIGGER ledger_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger "
            "EXECUTE FUNCTION ledger_refuse()"
        )
        return
    for change in ("UPDATE", "DELETE"):
        op.execute(
            f"CREATE TRIGGER ledger_no_{change.lower()} BEFORE {change} ON ledger "
            "BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END"
        )
