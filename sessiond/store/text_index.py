"""The word index, on SQLite's FTS5. It holds no text, and can be rebuilt from the tables.

Every term is stored behind a tag of its identity, so a search reads only that identity's
postings, however many others there are. After the tag comes a letter for its shelf: "h" for what a
human wrote, "m" for what a model said, and "x" for what can be searched but is never recalled.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from sessiond.core import jsontext, words
from sessiond.store.tables import index_progress, index_totals, messages, threads

MAX_INDEXED_CHARS = 200_000
_TAG_CHARS = 8

message_words = sa.table("message_words", sa.column("rowid"), sa.column("terms"))
memory_words = sa.table("memory_words", sa.column("rowid"), sa.column("terms"))

_PROGRESS = sa.select(index_progress.c.last_pk).where(index_progress.c.name == "words")


_TOTAL = sa.select(index_totals.c.messages).where(index_totals.c.tag == sa.bindparam("tag"))
_USAGE = sa.text(
    "SELECT term, doc, cnt FROM json_each(:terms) CROSS JOIN message_words_usage ON term = value"
)
_USES = sa.text(
    "SELECT value, (SELECT group_concat(doc) FROM message_words_uses WHERE term = value) "
    "FROM json_each(:terms)"
)


class Document(NamedTuple):
    pk: int
    identity: str
    shelf: str
    text: str


class Entry(NamedTuple):
    pk: int
    terms: str


class TermUsage(NamedTuple):
    messages: int
    uses: int


def entries(found: Iterable[Document]) -> list[Entry]:
    """The slow part of indexing, which needs no connection."""
    made = []
    for pk, identity, shelf, text in found:
        tag, terms = _tag(identity) + shelf, words.terms(text[:MAX_INDEXED_CHARS])
        made.append(Entry(pk, tag + f" {tag}".join(terms) if terms else ""))
    return made


def matches(index: sa.TableClause) -> sa.ColumnElement[bool]:
    """True for a row of `index` that holds a term. `any_of` gives its parameter."""
    return index.c.terms.match(sa.bindparam("any_of"))


def any_of(identity: str, terms: Sequence[str], shelves: str) -> dict[str, Any]:
    tagged = (term for shelf in shelves for term in _tagged(identity, shelf, terms))
    return {"any_of": " OR ".join(f'"{term}"' for term in tagged)}


def joins(index: sa.TableClause, pk: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
    """The sum keeps the planner from searching the index once for each row of the table."""
    return pk == index.c.rowid + sa.literal_column("0")


def usage(
    connection: sa.Connection, identity: str, shelf: str, terms: Sequence[str]
) -> dict[str, TermUsage]:
    """How often each term is used on a shelf. It costs as much as the terms are common."""
    tagged = _tagged(identity, shelf, terms)
    rows = connection.execute(_USAGE, {"terms": jsontext.dumps(tagged)}) if terms else ()
    found = {name: TermUsage(holders, uses) for name, holders, uses in rows}
    return {
        term: found.get(name, TermUsage(0, 0)) for term, name in zip(terms, tagged, strict=True)
    }


def counts(
    connection: sa.Connection, identity: str, terms: Sequence[str], newest: int
) -> dict[str, tuple[Counter[int], Counter[int]]]:
    """Each term's newest uses by message, on the human's shelf and on the model's."""
    human, model = _tagged(identity, "h", terms), _tagged(identity, "m", terms)
    rows = connection.execute(_USES, {"terms": jsontext.dumps(human + model)})
    counted = {name: Counter(json.loads(f"[{pks or ''}]")[-newest:]) for name, pks in rows}
    return {t: (counted[h], counted[m]) for t, h, m in zip(terms, human, model, strict=True)}


def rank(index: sa.TableClause) -> sa.ColumnElement[float]:
    """BM25, the best match lowest."""
    return sa.literal_column(f"bm25({index.name})")


def add(connection: sa.Connection, index: sa.TableClause, new: Sequence[Entry]) -> None:
    if new:
        connection.execute(index.insert(), [{"rowid": pk, "terms": terms} for pk, terms in new])


def remove(connection: sa.Connection, index: sa.TableClause, old: Sequence[Entry]) -> None:
    """An index without text must be told what it is to forget."""
    if old:
        name = index.name
        command = f"INSERT INTO {name}({name}, rowid, terms) VALUES ('delete', :pk, :terms)"
        connection.execute(sa.text(command), [entry._asdict() for entry in old])


def documents(connection: sa.Connection, where: Sequence[Any], limit: int) -> list[Document]:
    text = sa.func.substr(messages.c.text, 1, MAX_INDEXED_CHARS).label("text")
    columns = (*messages.c["pk", "author", "detail"], *threads.c["identity", "use_memory"], text)
    query = sa.select(*columns).select_from(messages.join(threads)).where(*where)
    return [
        Document(row.pk, row.identity, _shelf(row), _searchable(row.text, row.detail))
        for row in connection.execute(query.order_by(messages.c.pk).limit(limit))
    ]


def unindexed(connection: sa.Connection, limit: int) -> list[Document]:
    return documents(connection, [messages.c.pk > _PROGRESS.scalar_subquery()], limit)


def count_unindexed(connection: sa.Connection) -> int:
    query = sa.select(sa.func.count()).where(messages.c.pk > _PROGRESS.scalar_subquery())
    return connection.execute(query).scalar_one()


def recallable(connection: sa.Connection, identity: str) -> int:
    return connection.scalar(_TOTAL, {"tag": _tag(identity)}) or 0


def add_messages(connection: sa.Connection, new: Sequence[Entry]) -> None:
    add(connection, message_words, new)
    _adjust_totals(connection, new, +1)
    connection.execute(index_progress.update().filter_by(name="words"), {"last_pk": new[-1].pk})


def remove_messages(connection: sa.Connection, old: Sequence[Entry]) -> None:
    last_pk = connection.execute(_PROGRESS).scalar_one()
    indexed = [entry for entry in old if entry.pk <= last_pk]
    remove(connection, message_words, indexed)
    _adjust_totals(connection, indexed, -1)


def replace_messages(connection: sa.Connection, old: Sequence[Entry], new: Sequence[Entry]) -> None:
    remove_messages(connection, old)
    last_pk = connection.execute(_PROGRESS).scalar_one()
    indexed = [entry for entry in new if entry.pk <= last_pk]
    add(connection, message_words, indexed)
    _adjust_totals(connection, indexed, +1)


def _adjust_totals(connection: sa.Connection, changed: Sequence[Entry], sign: int) -> None:
    starts = (entry.terms[: _TAG_CHARS + 1] for entry in changed)
    for tag, count in Counter(start[:-1] for start in starts if start.endswith(("h", "m"))).items():
        more = {"messages": index_totals.c.messages + sign * count}
        if not connection.execute(index_totals.update().filter_by(tag=tag).values(more)).rowcount:
            connection.execute(index_totals.insert(), {"tag": tag, "messages": count})


def _searchable(text: str, detail: dict[str, Any] | None) -> str:
    calls = (detail or {}).get("calls", ())
    return "\n".join([text, *(f"{call['name']} {call['arguments']}" for call in calls)])


def _shelf(row: Any) -> str:
    """A message that is only calls, like their output, is the tools' business."""
    recallable = row.use_memory and row.text.strip()
    return {"human": "h", "model": "m"}.get(row.author, "x") if recallable else "x"


def _tag(identity: str) -> str:
    return hashlib.sha256(identity.encode()).hexdigest()[:_TAG_CHARS]


def _tagged(identity: str, shelf: str, terms: Iterable[str]) -> list[str]:
    tag = _tag(identity) + shelf
    return [tag + term for term in terms]
