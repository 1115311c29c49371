"""Fills a stopped daemon's database with copies of what it holds, faster than a client could."""

import sqlalchemy as sa

from sessiond.store import invariants, tables
from sessiond.store.search import text_index

_TABLES = ("threads", "generations", "messages", "turns", "events", "model_calls")
_IDS = {"id", "tip_id", "parent_id", "message_id", "reply_id", "turn_id", "thread_id"}
_IDS |= {"root_id", "root_turn_id"}


def copy_identity(database, names):
    """Give each name the threads of the only identity, "default", with their index entries.

    The threads must be fully indexed, and never forked or rewound. Each id gains the name.
    """
    engine = sa.create_engine(f"sqlite:///{database}")
    with engine.begin() as db:
        db.exec_driver_sql("PRAGMA cache_size=-500000")
        copied = [tables.metadata.tables[name] for name in _TABLES]
        last = {t: db.scalar(sa.select(sa.func.max(t.c.pk))) or 0 for t in copied if "pk" in t.c}
        entries = text_index.entries(text_index.documents(db, [], last[tables.messages]))
        for number, name in enumerate(names, 1):
            for table in copied:
                db.execute(_copy(table, name, number, last))
            ours, theirs = text_index._tag("default"), text_index._tag(name)
            shift = number * last[tables.messages]
            shifted = [text_index.Entry(pk + shift, t.replace(ours, theirs)) for pk, t in entries]
            text_index.add_messages(db, shifted)
        assert not list(invariants.violations(db))
        assert not text_index.count_unindexed(db)
    engine.dispose()


def _copy(table, name, number, last):
    def changed(column):
        if column.name in ("pk", "thread_pk"):
            return column + number * last[table if column.name == "pk" else tables.threads]
        if column.name == "branch":
            return sa.func.json_array(sa.func.json_array(changed(table.c.thread_pk), 0, 0))
        if column.name == "identity":
            return sa.literal(name)
        return column + name if column.name in _IDS else column

    key, owner = (table.c.pk, table) if table in last else (table.c.thread_pk, tables.threads)
    copies = sa.select(*map(changed, table.c)).where(key <= last[owner])
    return table.insert().from_select(table.c.keys(), copies)
