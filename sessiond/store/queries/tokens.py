"""The tokens of the HTTP listener. A secret is stored only as its hash."""

import hashlib
from typing import NamedTuple

import sqlalchemy as sa

from sessiond.store.tables import tokens


class Token(NamedTuple):
    """What a secret lets its holder be."""

    id: str
    app: str
    identity: str
    admin: bool
    created_at: int


_SELECT = sa.select(*tokens.c[Token._fields])
_BY_HASH = _SELECT.filter_by(hash=sa.bindparam("hash"))


def add(connection: sa.Connection, token: Token, secret: str) -> None:
    connection.execute(tokens.insert(), token._asdict() | {"hash": _hash(secret)})


def find(connection: sa.Connection, secret: str) -> Token | None:
    row = connection.execute(_BY_HASH, {"hash": _hash(secret)}).first()
    return Token(*row) if row else None


def exists(connection: sa.Connection, token_id: str) -> bool:
    return connection.execute(_SELECT.filter_by(id=token_id)).first() is not None


def every(connection: sa.Connection) -> list[Token]:
    return [Token(*row) for row in connection.execute(_SELECT.order_by(tokens.c.created_at))]


def remove(connection: sa.Connection, token_id: str) -> bool:
    """Delete a token, and return whether there was one."""
    return bool(connection.execute(tokens.delete().filter_by(id=token_id)).rowcount)


def _hash(secret: str) -> str:
    """A secret is 256 random bits, so a fast hash with no salt is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
