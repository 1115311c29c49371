"""Keeps what is large or growing out of the rows that every turn rewrites or sums, records
what compaction saves, and marks the word index as outdated."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _move_details()
    _add_draft_pieces()
    _mark_words_outdated()
    op.add_column("tool_calls", sa.Column("parts", sa.JSON()))
    op.add_column("model_calls", sa.Column("saved_tokens", sa.BigInteger()))
    op.add_column("model_calls", sa.Column("saved", sa.Float()))
    op.add_column("threads", sa.Column("spent", sa.Float(), nullable=False, server_default="0"))
    op.add_column("threads", sa.Column("allowed_tools", sa.JSON()))
    op.execute(
        """UPDATE threads SET spent = coalesce(
            (SELECT sum(cost) FROM model_calls WHERE root_id = threads.id), 0)"""
    )


def _move_details() -> None:
    op.create_table(
        "thread_details",
        sa.Column("thread_pk", _KEY, nullable=False),
        sa.Column("metadata", sa.JSON()),
        sa.Column("options", sa.JSON()),
        sa.ForeignKeyConstraint(["thread_pk"], ["threads.pk"], name="fk_thread_details_thread_pk"),
        sa.PrimaryKeyConstraint("thread_pk", name="pk_thread_details"),
    )
    op.execute(
        """INSERT INTO thread_details (thread_pk, metadata, options)
        SELECT pk, metadata, options FROM threads
        WHERE metadata IS NOT NULL OR options IS NOT NULL"""
    )
    op.execute("ALTER TABLE threads DROP COLUMN metadata")
    op.execute("ALTER TABLE threads DROP COLUMN options")


def _add_draft_pieces() -> None:
    op.create_table(
        "draft_pieces",
        sa.Column("pk", _KEY, nullable=False),
        sa.Column("thread_pk", _KEY, nullable=False),
        sa.Column("turn_id", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["thread_pk"], ["threads.pk"], name="fk_draft_pieces_thread_pk"),
        sa.PrimaryKeyConstraint("pk", name="pk_draft_pieces"),
    )
    op.create_index("ix_draft_pieces_thread_pk", "draft_pieces", ["thread_pk"])


def _mark_words_outdated() -> None:
    op.execute(
        """INSERT INTO index_progress (name, last_pk)
        SELECT 'outdated message words', last_pk FROM index_progress
        WHERE name = 'words' AND last_pk > 0"""
    )
    op.execute(
        """INSERT INTO index_progress (name, last_pk)
        SELECT 'outdated memory words', pk FROM memories ORDER BY pk DESC LIMIT 1"""
    )
