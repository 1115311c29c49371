"""The queries behind recall. Each reads a bounded amount, however long the history is."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import sqlalchemy as sa

from sessiond.core import jsontext
from sessiond.core.branches import Branch, Place
from sessiond.core.generations import before, since
from sessiond.core.messages import Message
from sessiond.core.scopes import Viewer
from sessiond.store.prepared import Prepared
from sessiond.store.queries import generations
from sessiond.store.queries import messages as message_rows
from sessiond.store.queries import retractions as retraction_rows
from sessiond.store.search import history, sight, text_index
from sessiond.store.tables import messages, retractions, threads

_MAX_POSTINGS = 10_000
"""Terms are looked up from the rarest until this many uses. The rest say little anyway."""

_OF_TURN = retractions.alias()
_CANDIDATES = (
    sa.select(
        *messages.c["pk", "id", "thread_pk", "strand", "depth", "tokens", "created_at"],
        messages.c.author == "human",
        messages.c.detail["name"].as_string(),
        retractions.c.current_id,
    )
    .select_from(messages.outerjoin(retractions, retractions.c.item_id == messages.c.id))
    .where(
        # As a subquery, so that the planner starts from the messages and not from the threads.
        sa.exists().where(
            threads.c.pk == messages.c.thread_pk, threads.c.identity == sa.bindparam("identity")
        ),
        messages.c.author.in_([sa.literal_column("'human'"), sa.literal_column("'model'")]),
        ~messages.c.off_record,
        ~sa.exists().where(_OF_TURN.c.item_id == messages.c.turn_id),
        retractions.c.item_id.is_(None) | retractions.c.current_id.is_not(None),
    )
)
_OTHER_THREADS = Prepared(
    sa.select(threads.c.pk)
    .filter_by(identity=sa.bindparam("identity"), use_memory=True)
    .where(threads.c.pk != sa.bindparam("own"), threads.c.length > 0)
    .limit(1)
)
_RECENT_THREADS = (
    sa.select(*threads.c["pk", "id", "head", "length", "mined_length"])
    .filter_by(ephemeral=False, parent_id=None)
    .where(threads.c.last_turn_at.is_not(None) | (threads.c.mined_length > 0))
    .order_by(threads.c.last_write_at.desc())
    .limit(6)
)
_RECENT_MESSAGES = 100
_PLACE = ("thread_pk", "strand", "depth")
# By engine: the rows of a JSON array, an item as a number, and a number out of an item.
_JSON_ARRAY = {
    "sqlite": ("json_each(:listed)", "value", "json_extract(value, '$[{}]')"),
    "postgresql": (
        "jsonb_array_elements(CAST(CAST(:listed AS text) AS jsonb))",
        "CAST(value AS bigint)",
        "CAST(value -> {} AS bigint)",
    ),
}


def _is_listed(engine: str) -> sa.ColumnElement[bool]:
    rows, number, _ = _JSON_ARRAY[engine]
    return messages.c.pk.in_(sa.text(f"SELECT {number} FROM {rows}").columns(sa.column("pk")))


@cache
def _by_pk(engine: str) -> Prepared:
    return Prepared(_CANDIDATES.where(_is_listed(engine)))


@cache
def _by_place(engine: str) -> Prepared:
    rows, _, item = _JSON_ARRAY[engine]
    columns = ", ".join(f"{item.format(index)} AS {name}" for index, name in enumerate(_PLACE))
    listed = sa.text(f"SELECT {columns} FROM {rows}").columns(*map(sa.column, _PLACE)).subquery()
    is_there = sa.and_(*(messages.c[name] == listed.c[name] for name in _PLACE))
    return Prepared(_CANDIDATES.join(listed, is_there))


class InView(NamedTuple):
    """The messages that the model sees in its own thread, which recall leaves out."""

    branch: Branch
    depths: Sequence[range]
    is_whole: bool
    """Whether that is all of the thread's branch."""
    pks: "PksInView"


class PksInView:
    """Remembers the pks of a thread's messages in view, so that a search reads only new ones."""

    def __init__(self) -> None:
        self._known: tuple[Branch, list[range], list[int]] = (Branch(()), [], [])

    def read(self, connection: sa.Connection, branch: Branch, runs: Sequence[range]) -> list[int]:
        """Return the pks at `runs`, which must be in order and must not overlap."""
        old_branch, old_runs, pks = self._known
        shared = 0
        if runs and old_runs:
            shared = branch.shared_length(old_branch, min(runs[-1].stop, old_runs[-1].stop))
        if (kept := before(runs, shared)) != before(old_runs, shared):
            kept, shared = [], 0
        pks = pks[: sum(map(len, kept))] + message_rows.pks(connection, branch, since(runs, shared))
        self._known = (branch, list(runs), pks)
        return pks


@dataclass
class Postings:
    """What the word index says of a query's terms, in one identity's history."""

    messages: int = 0
    frequency: dict[str, int] = field(default_factory=dict)
    """How many messages hold each term."""
    counts: dict[str, tuple[Counter[int], Counter[int]]] = field(default_factory=dict)
    """Each term's uses by message: in what humans wrote, and in what models wrote."""
    in_view: frozenset[int] = frozenset()
    is_partial: bool = False
    """Whether some of that history is out of the viewer's sight. `counts` has none of it."""


class RecentWords(NamedTuple):
    """The user's latest messages in one thread, and how far extraction has read that thread."""

    thread_id: str
    messages: Sequence[Message]
    mined_length: int


class Candidate(NamedTuple):
    """What ranking needs to know of a message, without its text."""

    pk: int
    id: str
    thread_pk: int
    strand: int
    depth: int
    tokens: int
    created_at: int
    by_human: bool
    name: str | None
    superseded_by: str | None

    @property
    def place(self) -> Place:
        return self.thread_pk, self.strand, self.depth


def postings(
    connection: sa.Connection, viewer: Viewer, terms: Sequence[str], in_view: InView | None
) -> Postings | None:
    """Look up a query's terms. Return None if all of the identity's messages are in view."""
    identity = viewer.identity
    if in_view and in_view.is_whole:
        own = {"identity": identity, "own": in_view.branch.open_strand.thread_pk}
        if not _OTHER_THREADS.fetch(connection, own):
            return None
    found = rarities(connection, identity, terms)
    if found.counts:
        found.counts = text_index.counts(
            connection, identity, list(found.counts), _MAX_POSTINGS // 2
        )
    found.is_partial = sight.is_partial(connection, viewer)
    if found.is_partial:
        shelves = [uses for both in found.counts.values() for uses in both]
        hidden = _out_of_sight(connection, viewer, sorted({pk for uses in shelves for pk in uses}))
        for uses in shelves:
            for pk in hidden.intersection(uses):
                del uses[pk]
    if in_view:
        found.in_view = frozenset(in_view.pks.read(connection, in_view.branch, in_view.depths))
    return found


def first_in_sight(
    connection: sa.Connection, viewer: Viewer, ranked: Callable[[int], list[int]], count: int
) -> list[int]:
    """Return the first pks of a ranking that a viewer may recall. `ranked` takes a limit."""
    limit = count
    while True:
        pks = ranked(limit)
        hidden = _out_of_sight(connection, viewer, pks)
        if len(pks) - len(hidden) >= count or len(pks) < limit or limit >= _MAX_POSTINGS:
            return [pk for pk in pks if pk not in hidden][:count]
        limit = min(limit * 8, _MAX_POSTINGS)


def _out_of_sight(connection: sa.Connection, viewer: Viewer, pks: Sequence[int]) -> set[int]:
    listed = sa.func.aggregate_strings(sa.cast(messages.c.pk, sa.Text), ",")
    query = sa.select(listed).where(
        _is_listed(connection.dialect.name), messages.c.thread_pk.not_in(sight.sources(viewer))
    )
    found = connection.scalar(query, {"listed": jsontext.dumps(pks)}) if pks else None
    return set(json.loads(f"[{found or ''}]"))


def rarities(connection: sa.Connection, identity: str, terms: Sequence[str]) -> Postings:
    """Find how common each term is, without reading its uses.

    `counts` has an empty entry for each term that is worth looking up.
    """
    found, by_humans = Postings(), text_index.usage(connection, identity, "h", terms)
    # The model writes far more, so a word that humans use often is not even counted on its shelf.
    rare = [term for term in terms if by_humans[term].uses <= _MAX_POSTINGS // 10]
    common = sorted(set(terms) - set(rare), key=lambda term: by_humans[term].uses)
    found.frequency = {term: by_humans[term].messages for term in common}
    wanted: list[str] = []
    room = _MAX_POSTINGS
    for batch in (rare, *([term] for term in common)):
        if wanted and batch[0] in common and by_humans[batch[0]].uses > room // 2:
            break
        by_models = text_index.usage(connection, identity, "m", batch)
        for uses, term in sorted((by_humans[t].uses + by_models[t].uses, t) for t in batch):
            found.frequency[term] = by_humans[term].messages + by_models[term].messages
            if uses and (not wanted or uses <= room):
                wanted.append(term)
                room -= uses
            elif uses:
                room = 0
    if wanted:
        found.counts = {term: (Counter(), Counter()) for term in wanted}
        found.messages = text_index.recallable(connection, identity)
    return found


def candidates(connection: sa.Connection, identity: str, pks: Sequence[int]) -> list[Candidate]:
    """Load the candidates with these pks. Forgotten messages are left out."""
    wanted = {"identity": identity, "listed": jsontext.dumps(pks)}
    return list(map(Candidate._make, _by_pk(connection.dialect.name).fetch(connection, wanted)))


def around(
    connection: sa.Connection,
    identity: str,
    centres: Sequence[Candidate],
    known: Sequence[Candidate],
) -> list[Candidate]:
    """The messages within two steps of `centres` that are not `known` yet."""
    places = {(c.thread_pk, c.strand, c.depth + step) for c in centres for step in (-2, -1, 1, 2)}
    listed = jsontext.dumps(list(places - {candidate.place for candidate in known}))
    query, wanted = _by_place(connection.dialect.name), {"identity": identity, "listed": listed}
    return list(map(Candidate._make, query.fetch(connection, wanted)))


def recent_words(
    connection: sa.Connection, viewer: Viewer, in_view: InView | None
) -> list[RecentWords]:
    """The user's last messages in their last few other threads, less what no longer holds."""
    own = in_view.branch.open_strand.thread_pk if in_view else None
    found = []
    for thread in connection.execute(_RECENT_THREADS.where(sight.recallable(viewer))).all():
        if thread.pk != own and (head := generations.get(connection, thread.pk, thread.head)):
            depths = range(thread.length)[-_RECENT_MESSAGES:]
            said = head.readable(message_rows.by_humans(connection, head.branch, depths))
            said = [message for message in said if not message.off_record]
            ids = {each for message in said for each in (message.id, message.turn_id) if each}
            void = {each.item_id for each in retraction_rows.of(connection, ids)}
            if in_view:  # A fork shares messages with its source.
                shared = head.branch.shared_length(in_view.branch, thread.length)
                said = [message for message in said if message.depth >= shared]
            said = [each for each in said if void.isdisjoint((each.id, each.turn_id))]
            found.append(RecentWords(thread.id, said, thread.mined_length))
    return found


def still_current(
    connection: sa.Connection, viewer: Viewer, ranked: Sequence[Candidate], limit: int
) -> dict[str, history.Found]:
    """Load the first `limit` candidates that can still be recalled, by id.

    They must have text, be on the current branch of a thread in sight, and not have been set aside.
    """
    held = generations.holders(connection, viewer, [candidate.place for candidate in ranked])
    holders = {each.id: held[each.place] for each in ranked if each.place in held}
    stored = message_rows.texts_by_id(connection, list(holders)[: limit + 5])
    usable = [id_ for id_ in holders if id_ in stored and stored[id_].text.strip()]
    return {id_: history.Found(holders[id_], stored[id_]) for id_ in usable[:limit]}
