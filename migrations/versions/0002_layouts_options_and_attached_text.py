"""Records layouts, options and each turn's model, and has the text of attached files indexed."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column(
        "generations", sa.Column("layout", sa.Integer(), nullable=False, server_default="1")
    )
    op.add_column("threads", sa.Column("options", sa.JSON()))
    op.add_column("turns", sa.Column("options", sa.JSON()))
    op.add_column("turns", sa.Column("model", sa.Text()))
    op.add_column(
        "turns", sa.Column("has_output", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    if _has_attached_files():
        _empty_the_word_index()


def _has_attached_files() -> bool:
    query = """SELECT 1 FROM messages WHERE CAST(detail AS text) LIKE '%"file"%' LIMIT 1"""
    return op.get_bind().scalar(sa.text(query)) is not None


def _empty_the_word_index() -> None:
    """The daemon fills it again in the background. An entry can only be removed by the terms that
    it was added with, so those made without the files' text cannot stay."""
    if op.get_bind().dialect.name == "sqlite":
        op.execute("INSERT INTO message_words(message_words) VALUES ('delete-all')")
    else:
        op.execute("DELETE FROM message_words")
    op.execute("DELETE FROM index_totals")
    op.execute("UPDATE index_progress SET last_pk = 0 WHERE name = 'words'")
