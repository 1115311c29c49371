"""A database as SQL text, a row a line, and back. The word index is kept as it was stored."""

import sqlite3
from contextlib import closing


def dump(database):
    with closing(sqlite3.connect(database)) as db:
        objects = db.execute("SELECT name, sql FROM sqlite_master WHERE sql NOT NULL").fetchall()
        virtual = [name for name, sql in objects if sql.startswith("CREATE VIRTUAL")]
        # SQLite makes these itself, and puts first rows in some.
        implied = ("sqlite_sequence", *(f"{name}_" for name in virtual))
        lines = [f"PRAGMA auto_vacuum={db.execute('PRAGMA auto_vacuum').fetchone()[0]};", "BEGIN;"]
        for name, sql in objects:
            if name in virtual or not name.startswith(implied):
                lines.append(f"{' '.join(sql.split())};")
        for table in sorted(_tables(db), key=lambda name: name.startswith(implied)):
            lines += [f"DELETE FROM {table};"] * table.startswith(implied) + _rows(db, table)
    return "\n".join([*lines, "COMMIT;", "PRAGMA journal_mode=WAL;", ""])


def load(text, database):
    database.touch(mode=0o600)
    with closing(sqlite3.connect(database)) as db:
        db.executescript(text)


def empty_tables(database):
    """Those that a sample should use. Only a crash leaves a draft's pieces."""
    with closing(sqlite3.connect(database)) as db:
        return [table for table in _tables(db) if table != "draft_pieces" and not _rows(db, table)]


def columns(database):
    with closing(sqlite3.connect(database)) as db:
        query = "SELECT name, type, [notnull] FROM pragma_table_info(?)"
        return {table: db.execute(query, (table,)).fetchall() for table in _tables(db)}


def _tables(db):
    query = "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE TABLE%' ORDER BY name"
    return [name for (name,) in db.execute(query)]


def _rows(db, table):
    quoted = ", ".join(f'quote("{row[1]}")' for row in db.execute(f"PRAGMA table_info({table})"))
    rows = (",".join(row) for row in db.execute(f"SELECT {quoted} FROM {table}"))
    one_line = (row.replace("\n", "'||char(10)||'") for row in rows)
    return [f"INSERT INTO {table} VALUES({row});" for row in one_line]
