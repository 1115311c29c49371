"""Large texts that many rows share, stored once under their hash."""

import hashlib

import sqlalchemy as sa

from sessiond.store.tables import attachments, blobs, generations, threads

_FIND = sa.select(blobs.c.hash).where(blobs.c.hash == sa.bindparam("hash"))
_REFERENCES = (
    threads.c.tools_hash,
    generations.c.tools_hash,
    generations.c.instructions_hash,
    attachments.c.hash,
)


def put(connection: sa.Connection, text: str) -> str:
    """Store a text unless it is stored already, and return its hash."""
    digest = hashlib.sha256(text.encode()).hexdigest()[:32]
    if not connection.scalar(_FIND, {"hash": digest}):
        connection.execute(blobs.insert(), {"hash": digest, "text": text})
    return digest


def text_of(reference: sa.ColumnElement[str]) -> sa.ScalarSelect[str]:
    return sa.select(blobs.c.text).where(blobs.c.hash == reference).scalar_subquery()


def drop_unused(connection: sa.Connection) -> None:
    unused = [~sa.exists().where(reference == blobs.c.hash) for reference in _REFERENCES]
    connection.execute(blobs.delete().where(*unused))
