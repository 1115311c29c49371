"""Gives threads scopes, instructions, a status, a lifetime and standing approvals, marks
unremembered messages, and lets a waiting tool result hold files."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("threads", sa.Column("scope", sa.Text()))
    op.add_column("threads", _flag("isolated"))
    op.add_column(
        "threads", sa.Column("memory_epoch", sa.Integer(), nullable=False, server_default="0")
    )
    for name in ("auto_title", "ephemeral", "last_turn_failed"):
        op.add_column("threads", _flag(name))
    op.add_column("threads", sa.Column("asking", sa.JSON()))
    op.add_column("threads", sa.Column("allowed_tools", sa.JSON()))
    op.add_column("tool_calls", sa.Column("parts", sa.JSON()))
    op.add_column("thread_details", sa.Column("instructions", sa.Text()))
    op.add_column("messages", _flag("off_record"))
    op.execute(
        """UPDATE messages SET off_record = true
        WHERE thread_pk IN (SELECT pk FROM threads WHERE NOT use_memory)"""
    )
    op.execute(
        """UPDATE threads SET last_turn_failed = true
        WHERE (SELECT status FROM turns WHERE thread_pk = threads.pk ORDER BY turns.pk DESC LIMIT 1)
        IN ('failed', 'interrupted', 'blocked')"""
    )
    op.create_index(
        "ix_threads_ephemeral",
        "threads",
        ["pk"],
        sqlite_where=sa.text("ephemeral = 1"),
        postgresql_where=sa.text("ephemeral"),
    )
    set_apart = sa.text("scope IS NOT NULL OR memory_epoch > 0")
    op.create_index(
        "ix_threads_set_apart",
        "threads",
        ["identity", "scope"],
        sqlite_where=set_apart,
        postgresql_where=set_apart,
    )
    if op.get_context().dialect.name == "postgresql":
        op.execute("INSERT INTO versions (name, number) VALUES ('pins', 0)")


def _flag(name: str) -> sa.Column:
    return sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
