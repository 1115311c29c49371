"""The tables that exist only in PostgreSQL. None holds anything that a user would miss."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB, TSVECTOR

from sessiond.store import tables

metadata = sa.MetaData(naming_convention=tables.metadata.naming_convention)

# A lease. A daemon that loses one comes back under a new id.
daemons = sa.Table(
    "daemons",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    # Any role may notify or listen on any channel, so the name is a secret.
    sa.Column("channel", sa.Text, nullable=False),
    sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
)

# How many transactions a daemon has committed. Apart, so that a slow one delays no renewal.
commits = sa.Table(
    "commits",
    metadata,
    sa.Column("daemon", sa.ForeignKey(daemons.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("number", sa.BigInteger, nullable=False),
)

# A thread with its sub-agents, or a job, that one daemon has to itself.
claims = sa.Table(
    "claims",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("daemon", sa.ForeignKey(daemons.c.id, ondelete="SET NULL"), index=True),
)

# A number rises when something changes that daemons keep in memory.
versions = sa.Table(
    "versions",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("number", sa.BigInteger, nullable=False),
)


def _word_index(name: str) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        sa.Column("rowid", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("part", sa.Integer, primary_key=True),
        sa.Column("length", sa.Integer, nullable=False),
        sa.Column("terms", TSVECTOR, nullable=False),
        sa.Column("repeats", JSONB, nullable=False),
        sa.Index(None, "terms", postgresql_using="gin", postgresql_with={"fastupdate": "off"}),
    )


message_words = _word_index("message_words")
memory_words = _word_index("memory_words")
