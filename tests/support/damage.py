"""Ways in which a stopped daemon's database gets harmed."""

import sqlite3
from contextlib import closing


def sql(path, *statements):
    with closing(sqlite3.connect(path)) as db, db:
        return [db.execute(statement).fetchall() for statement in statements][-1]


def scramble(path, name):
    """Overwrite the first page of a table or an index."""
    ((page,),) = sql(path, f"SELECT rootpage FROM sqlite_master WHERE name = '{name}'")
    ((size,),) = sql(path, "PRAGMA page_size")
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xa5" * size)


OF_AN_INDEX = {
    "word leaves": lambda db: sql(db, "DELETE FROM message_words_data WHERE id > 10"),
    "word structure": lambda db: sql(db, "UPDATE memory_words_data SET block = x'ffffffffff'"),
    "word page": lambda db: scramble(db, "message_words_data"),
    "word table": lambda db: sql(db, "DROP TABLE message_words"),
    "emptied": lambda db: sql(db, "INSERT INTO message_words(message_words) VALUES ('delete-all')"),
    "b-tree page": lambda db: scramble(db, "sqlite_autoindex_messages_1"),
}
OF_THE_DATA = {
    "table page": lambda db: scramble(db, "messages"),
    "header": lambda db: db.write_bytes(b"\xa5" * 200 + db.read_bytes()[200:]),
    "cut short": lambda db: db.write_bytes(db.read_bytes()[:50_000]),
    "not text": lambda db: sql(db, "UPDATE messages SET text = text || x'ff'"),
    "not JSON": lambda db: sql(db, "UPDATE threads SET pins = '[oops'"),
    "table gone": lambda db: sql(db, "DROP TABLE notes"),
}


def make_newer(path):
    sql(path, "UPDATE alembic_version SET version_num = '9999'")
