"""The word index, on either engine. It holds no text, and can be rebuilt from the tables.

Every term is stored behind a tag of its identity, so a search reads only that identity's
postings, however many others there are. After the tag comes a letter for its shelf: "h" for what a
human wrote, "m" for what a model said, and "x" for what can be searched but is never recalled.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import or_
from types import ModuleType
from typing import Any, NamedTuple

import sqlalchemy as sa

from sessiond.core import former_words, words
from sessiond.core.attachments import describe
from sessiond.store.prepared import Prepared
from sessiond.store.queries import attachments
from sessiond.store.queries import messages as message_rows
from sessiond.store.search import fts5, tsvector
from sessiond.store.tables import index_progress, index_totals, messages, threads

MAX_INDEXED_CHARS = 200_000
_TAG_CHARS = 8
_BATCH_MESSAGES, _BATCH_CHARS = 500, 2**20

MESSAGES, MEMORIES = "message_words", "memory_words"
OUTDATED = {MESSAGES: "outdated message words", MEMORIES: "outdated memory words"}
"""For each index, the row of `index_progress` that holds its last outdated pk."""
WITHOUT_FILES = "words without files"
"""The row with the last pk whose outdated entry, being the first release's, leaves files out."""
PROGRESS_NAMES = ("words", WITHOUT_FILES, *OUTDATED.values())

_PROGRESS = sa.select(index_progress.c.last_pk).where(index_progress.c.name == "words")
_LAST_PK = Prepared(sa.select(index_progress.c.last_pk).filter_by(name=sa.bindparam("name")))
_OF_TAG = index_totals.c.tag == sa.bindparam("of_tag")
_TOTAL = Prepared(sa.select(index_totals.c.messages).where(_OF_TAG))
_ADD_TO_TOTAL = Prepared(
    index_totals.update()
    .where(_OF_TAG)
    .values(messages=index_totals.c.messages + sa.bindparam("more"))
)
_UNINDEXED = messages.c.pk > _PROGRESS.scalar_subquery()
_ANY_BETWEEN = sa.select(
    sa.exists().where(messages.c.pk > sa.bindparam("after"), messages.c.pk < sa.bindparam("before"))
)
_LAGS = sa.select(
    sa.exists().where(
        _UNINDEXED,
        messages.c.thread_pk != sa.bindparam("pk"),
        sa.select(threads.c.identity).where(threads.c.pk == messages.c.thread_pk).scalar_subquery()
        == sa.bindparam("identity"),
    )
)


class Document(NamedTuple):
    """The text of a message or a memory to index, with its identity and its shelf."""

    pk: int
    identity: str
    shelf: str
    text: str
    files: str = ""
    """The names and text of what is attached. They go on the "x" shelf."""
    is_outdated: bool = False
    """Whether its entry has the terms of an earlier release."""
    lacked_files: bool = False
    """Whether that release left attached files out."""


class Entry(NamedTuple):
    """A document as the index takes it: its pk, and its tagged terms joined by spaces."""

    pk: int
    terms: str


class TermUsage(NamedTuple):
    """How many messages hold a term, and how often it is used in all."""

    messages: int
    uses: int


def entries(found: Iterable[Document]) -> list[Entry]:
    """Turn documents into entries. This is the slow part of indexing, and needs no connection."""
    made = []
    for pk, identity, shelf, text, files, is_outdated, lacked_files in found:
        terms = _joined(identity, shelf, text, is_outdated)
        if files and not (is_outdated and lacked_files):
            terms = f"{terms} {_joined(identity, 'x', files, is_outdated)}".strip()
        made.append(Entry(pk, terms))
    return made


def engine(connection: sa.Connection) -> ModuleType:
    return fts5 if connection.dialect.name == "sqlite" else tsvector


def any_of(
    connection: sa.Connection, identity: str, terms: Sequence[str], shelves: str
) -> dict[str, Any]:
    """Return the bound parameter that makes the engine's `hits` match any of these terms."""
    return dict(engine(connection).any_of(_all_tagged(identity, shelves, terms)))


def holders(connection: sa.Connection, identity: str, term: str) -> sa.Select[Any]:
    """Select the pks of the identity's messages that hold a term."""
    found: sa.Select[Any] = engine(connection).holders(_all_tagged(identity, "hmx", [term]))
    return found


def usage(
    connection: sa.Connection, identity: str, shelf: str, terms: Sequence[str]
) -> dict[str, TermUsage]:
    """How often each term is used on a shelf. It costs as much as the terms are common.

    A word has an entry under several of its spellings at once, so the commonest stands for all.
    """
    rows = (
        engine(connection).usage(connection, _all_tagged(identity, shelf, terms)) if terms else ()
    )
    found = {name: TermUsage(held, uses) for name, held, uses in rows}
    return {
        term: max(found.get(name, TermUsage(0, 0)) for name in _tagged(identity, shelf, term))
        for term in terms
    }


def counts(
    connection: sa.Connection, identity: str, terms: Sequence[str], newest: int
) -> dict[str, tuple[Counter[int], Counter[int]]]:
    """Each term's newest uses by message, on the human's shelf and on the model's."""
    counted = engine(connection).uses(connection, _all_tagged(identity, "hm", terms), newest)

    def on(shelf: str, term: str) -> Counter[int]:
        found = [counted[name] for name in _tagged(identity, shelf, term) if counted[name]]
        return reduce(or_, found) if found else Counter()

    return {term: (on("h", term), on("m", term)) for term in terms}


def newest_by_humans(
    connection: sa.Connection, identity: str, terms: Sequence[str], limit: int
) -> list[int]:
    """List the pks of the newest messages in which a human used any of the terms."""
    if not terms:
        return []
    found = engine(connection).holders(_all_tagged(identity, "h", terms))
    return list(connection.scalars(found.order_by(found.selected_columns[0].desc()).limit(limit)))


def add(connection: sa.Connection, index: str, new: Sequence[Entry]) -> None:
    if new:
        engine(connection).add(connection, index, new)


def remove(connection: sa.Connection, index: str, old: Sequence[Entry]) -> None:
    if old:
        engine(connection).remove(connection, index, old)


def pack(connection: sa.Connection) -> None:
    """Drop what the index still holds of deleted text."""
    for index in (MESSAGES, MEMORIES):
        engine(connection).pack(connection, index)


def documents(connection: sa.Connection, where: Sequence[Any], limit: int) -> list[Document]:
    return list(_documents(connection, where, limit))


def unindexed(connection: sa.Connection) -> tuple[list[Document], bool]:
    """Read the next batch of messages to index, and whether more may follow it."""
    settled = messages.c.pk <= message_rows.settled(connection)
    return batch(connection, [_UNINDEXED, settled], _BATCH_MESSAGES)


def batch(
    connection: sa.Connection, where: Sequence[Any], limit: int, newest_first: bool = False
) -> tuple[list[Document], bool]:
    """Read as many messages as are worked on at once, and whether more may follow them."""
    found, chars = [], 0
    for document in _documents(connection, where, limit, newest_first):
        found.append(document)
        chars += len(document.text) + len(document.files)
        if chars >= _BATCH_CHARS:
            return found, True
    return found, len(found) == limit


def of_memories(connection: sa.Connection, rows: Iterable[Sequence[Any]]) -> list[Document]:
    """Make documents of memories, each given as its pk, identity and text."""
    outdated = last_outdated(connection, MEMORIES)
    return [Document(pk, identity, "h", text, "", pk <= outdated) for pk, identity, text in rows]


def last_outdated(connection: sa.Connection, index: str) -> int:
    return _last_pk(connection, OUTDATED[index])


def count_unindexed(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).where(_UNINDEXED)).scalar_one()


def lags_for(connection: sa.Connection, identity: str, except_thread_pk: int) -> bool:
    """Whether any other thread of the identity has a message that is not indexed yet."""
    return bool(connection.scalar(_LAGS, {"identity": identity, "pk": except_thread_pk}))


def recallable(connection: sa.Connection, identity: str) -> int:
    """Count the identity's indexed messages that recall may return."""
    return sum(total for (total,) in _TOTAL.fetch(connection, {"of_tag": _tag(identity)}))


def add_messages(connection: sa.Connection, new: Sequence[Entry]) -> None:
    """Index new messages, skipping any that another daemon has indexed meanwhile."""
    last_pk = _lock_progress(connection)
    new = [entry for entry in new if entry.pk > last_pk]
    # Entries that were read before a damaged index was replaced would leave a gap behind them.
    if new and not connection.scalar(_ANY_BETWEEN, {"after": last_pk, "before": new[0].pk}):
        add(connection, MESSAGES, new)
        _adjust_totals(connection, new, +1)
        connection.execute(index_progress.update().filter_by(name="words"), {"last_pk": new[-1].pk})


def replace_messages(
    connection: sa.Connection, old: Sequence[Entry], new: Sequence[Entry] = ()
) -> None:
    """Swap old entries for new ones, among the messages that have been indexed so far."""
    last_pk = _lock_progress(connection)
    for change, sign, given in ((remove, -1, old), (add, +1, new)):
        indexed = [entry for entry in given if entry.pk <= last_pk]
        change(connection, MESSAGES, indexed)
        _adjust_totals(connection, indexed, sign)


def _documents(
    connection: sa.Connection, where: Sequence[Any], limit: int, newest_first: bool = False
) -> Iterator[Document]:
    text = sa.func.substr(messages.c.text, 1, MAX_INDEXED_CHARS).label("text")
    columns = (
        *messages.c["pk", "author", "detail", "off_record"],
        *threads.c["identity", "ephemeral"],
        text,
    )
    query = sa.select(*columns).select_from(messages.join(threads)).where(*where)
    outdated = last_outdated(connection, MESSAGES)
    without_files = outdated and _last_pk(connection, WITHOUT_FILES)
    order = messages.c.pk.desc() if newest_first else messages.c.pk
    rows = connection.execute(query.order_by(order).limit(limit))
    for pk, author, detail, off_record, identity, is_ephemeral, said in rows:
        if is_ephemeral:
            yield Document(pk, identity, "x", "")
            continue
        shelf = "x" if off_record else _shelf(author, said)
        files = _files(connection, detail or {})
        searchable = _searchable(said, detail)
        yield Document(pk, identity, shelf, searchable, files, pk <= outdated, pk <= without_files)


def _last_pk(connection: sa.Connection, name: str) -> int:
    return sum(pk for (pk,) in _LAST_PK.fetch(connection, {"name": name}))


def _lock_progress(connection: sa.Connection) -> int:
    last_pk: int = connection.execute(_PROGRESS.with_for_update()).scalar_one()
    return last_pk


def _adjust_totals(connection: sa.Connection, changed: Sequence[Entry], sign: int) -> None:
    starts = (entry.terms[: _TAG_CHARS + 1] for entry in changed)
    for tag, count in Counter(start[:-1] for start in starts if start.endswith(("h", "m"))).items():
        if not _ADD_TO_TOTAL.run(connection, {"of_tag": tag, "more": sign * count}):
            connection.execute(index_totals.insert(), {"tag": tag, "messages": count})


def _searchable(text: str, detail: dict[str, Any] | None) -> str:
    calls = (detail or {}).get("calls", ())
    return "\n".join([text, *(f"{call['name']} {call['arguments']}" for call in calls)])


def _files(connection: sa.Connection, detail: dict[str, Any]) -> str:
    parts = detail.get("parts", ())
    wanted = {index for index, part in enumerate(parts) if part["type"] == "file"}
    if not wanted:
        return ""
    stored = [each for each in detail.get("attached", ()) if each[0] in wanted]
    whole = attachments.put_back(connection, parts, stored)
    return describe(whole[index] for index in sorted(wanted))[:MAX_INDEXED_CHARS]


def _shelf(author: str, text: str) -> str:
    """Choose a message's shelf.

    A message that is only calls, like their output, is the tools' business.
    """
    return {"human": "h", "model": "m"}.get(author, "x") if text.strip() else "x"


def _tag(identity: str) -> str:
    return hashlib.sha256(identity.encode()).hexdigest()[:_TAG_CHARS]


def _tagged(identity: str, shelf: str, term: str) -> list[str]:
    tag = _tag(identity) + shelf
    return [tag + spelling for spelling in words.spellings(term)]


def _all_tagged(identity: str, shelves: str, terms: Sequence[str]) -> list[str]:
    found = (name for shelf in shelves for term in terms for name in _tagged(identity, shelf, term))
    return list(dict.fromkeys(found))


def _joined(identity: str, shelf: str, text: str, is_outdated: bool) -> str:
    """Return a text's tagged terms, joined by spaces."""
    to_terms = former_words.joined_terms if is_outdated else words.index_terms
    tag, terms = _tag(identity) + shelf, to_terms(text[:MAX_INDEXED_CHARS])
    return tag + terms.replace(" ", f" {tag}") if terms else ""
