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
from sessiond.store.tables import index_progress, messages, threads

MAX_INDEXED_CHARS = 200_000

message_words = sa.table("message_words", sa.column("rowid"), sa.column("terms"))
memory_words = sa.table("memory_words", sa.column("rowid"), sa.column("terms"))

_PROGRESS = sa.select(index_progress.c.last_pk).where(index_progress.c.name == "words")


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
    return [
        Entry(pk, " ".join(_tagged(identity, shelf, words.terms(text[:MAX_INDEXED_CHARS]))))
        for pk, identity, shelf, text in found
    ]


def matches(index: sa.TableClause) -> sa.ColumnElement[bool]:
    """True for a row of `index` that holds a term. `any_of` gives its parameter."""
    return index.c.terms.match(sa.bindparam("any_of"))


def any_of(identity: str, terms: Sequence[str], shelves: str) -> dict[str, Any]:
    tagged = (term for shelf in shelves for term in _tagged(identity, shelf, terms))
    return {"any_of": " OR ".join(f'"{term}"' for term in tagged)}


def joins(index: sa.TableClause, pk: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
    """The sum keeps the planner from searching the index once for each row of the table."""
    return pk == index.c.rowid + sa.literal_column("0")


def usage(connection: sa.Connection, identity: str, terms: Sequence[str]) -> dict[str, TermUsage]:
    """How often each term is used in what can be recalled. One that never is, is left out."""
    tagged = _recallable(identity, terms)
    found: dict[str, TermUsage] = {}
    for name, holders, uses in connection.execute(_USAGE, {"terms": jsontext.dumps(list(tagged))}):
        earlier = found.get(tagged[name], TermUsage(0, 0))
        found[tagged[name]] = TermUsage(earlier.messages + holders, earlier.uses + uses)
    return {term: found[term] for term in terms if term in found}


def counts(
    connection: sa.Connection, identity: str, terms: Sequence[str], newest: int
) -> dict[str, tuple[Counter[int], Counter[int]]]:
    """Each term's newest uses by message, on the human's shelf and on the model's."""
    tagged = _recallable(identity, terms)
    rows = connection.execute(_USES, {"terms": jsontext.dumps(list(tagged))})
    counted = {name: Counter(json.loads(f"[{pks or ''}]")[-newest:]) for name, pks in rows}
    names = list(tagged)
    return {t: (counted[names[i]], counted[names[i + len(terms)]]) for i, t in enumerate(terms)}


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


def add_messages(connection: sa.Connection, new: Sequence[Entry]) -> None:
    add(connection, message_words, new)
    connection.execute(index_progress.update().filter_by(name="words"), {"last_pk": new[-1].pk})


def remove_messages(connection: sa.Connection, old: Sequence[Entry]) -> None:
    last_pk = connection.execute(_PROGRESS).scalar_one()
    remove(connection, message_words, [entry for entry in old if entry.pk <= last_pk])


def _searchable(text: str, detail: dict[str, Any] | None) -> str:
    calls = (detail or {}).get("calls", ())
    return "\n".join([text, *(f"{call['name']} {call['arguments']}" for call in calls)])


def _shelf(row: Any) -> str:
    """A message that is only calls, like their output, is the tools' business."""
    recallable = row.use_memory and row.text.strip()
    return {"human": "h", "model": "m"}.get(row.author, "x") if recallable else "x"


def _recallable(identity: str, terms: Sequence[str]) -> dict[str, str]:
    tagged = _tagged(identity, "h", terms) + _tagged(identity, "m", terms)
    return dict(zip(tagged, [*terms, *terms], strict=True))


def _tagged(identity: str, shelf: str, terms: Iterable[str]) -> list[str]:
    tag = hashlib.sha256(identity.encode()).hexdigest()[:8] + shelf
    return [tag + term for term in terms]
