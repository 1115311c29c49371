"""Adds scopes, instructions, statuses, lifetimes and standing approvals to threads, files to
waiting tool results, the HTTP listener's tokens and exchanges, and wire captures."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _add_columns()
    _add_tokens()
    _add_exchanges()
    _add_captures()


def _add_columns() -> None:
    op.add_column("threads", sa.Column("scope", sa.Text()))
    op.add_column("threads", _flag("isolated"))
    op.add_column(
        "threads", sa.Column("memory_epoch", sa.Integer(), nullable=False, server_default="0")
    )
    for name in ("auto_title", "ephemeral", "last_turn_failed"):
        op.add_column("threads", _flag(name))
    op.add_column("threads", sa.Column("asking", sa.JSON()))
    op.add_column("threads", sa.Column("allowed_tools", sa.JSON()))
    op.add_column(
        "threads", sa.Column("learn", sa.Boolean(), nullable=False, server_default=sa.true())
    )
    op.add_column("threads", _flag("capture"))
    op.add_column("turns", _flag("app_driven"))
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


def _add_tokens() -> None:
    op.create_table(
        "tokens",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("app", sa.Text(), nullable=False),
        sa.Column("identity", sa.Text(), nullable=False),
        sa.Column("admin", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_tokens"),
        sa.UniqueConstraint("hash", name="uq_tokens_hash"),
    )


def _add_exchanges() -> None:
    op.create_table(
        "exchanges",
        sa.Column("pk", _KEY, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("thread_pk", _KEY, nullable=False),
        sa.Column("parent_id", sa.Text()),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("message_id", sa.Text()),
        sa.Column("chain", sa.Text()),
        sa.Column("ending", sa.Text()),
        sa.Column("digests", sa.Text(), nullable=False),
        sa.Column("opening", sa.Text(), nullable=False),
        sa.Column("length", sa.Integer(), nullable=False),
        sa.Column("is_known", sa.Boolean(), nullable=False),
        sa.Column("is_named", sa.Boolean(), nullable=False),
        sa.Column("asked", sa.Text()),
        sa.Column("key", sa.Text()),
        sa.Column("attempt", sa.JSON()),
        sa.ForeignKeyConstraint(["thread_pk"], ["threads.pk"], name="fk_exchanges_thread_pk"),
        sa.PrimaryKeyConstraint("pk", name="pk_exchanges"),
        sa.UniqueConstraint("id", name="uq_exchanges_id"),
    )
    for column in ("thread_pk", "parent_id", "chain", "ending", "asked", "key"):
        op.create_index(f"ix_exchanges_{column}", "exchanges", [column])


def _add_captures() -> None:
    op.create_table(
        "captures",
        sa.Column("pk", _KEY, nullable=False),
        sa.Column("thread_pk", _KEY, nullable=False),
        sa.Column("turn_id", sa.Text(), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("sent_at", sa.BigInteger(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("status", sa.Integer()),
        sa.Column("request_bytes", sa.BigInteger(), nullable=False),
        sa.Column("response_bytes", sa.BigInteger(), nullable=False),
        sa.Column("request", sa.Text(), nullable=False),
        sa.Column("response", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["thread_pk"], ["threads.pk"], name="fk_captures_thread_pk"),
        sa.PrimaryKeyConstraint("pk", name="pk_captures"),
    )
    op.create_index("ix_captures_thread_pk", "captures", ["thread_pk"])


def _flag(name: str) -> sa.Column:
    return sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
