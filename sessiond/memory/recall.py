"""Searches one identity's memories and past messages, by words and, if it can, by meaning."""

import logging
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import anyio

from sessiond.core import words, workers
from sessiond.core.errors import loggable, sole
from sessiond.core.memories import CORRECTED_LATER, Hit, Memory, TagRule
from sessiond.core.passages import best_passage
from sessiond.memory import ranking, self_statements
from sessiond.memory.backend import MemoryBackend
from sessiond.memory.periods import named_period
from sessiond.memory.vector_search import Closeness, Nearest, VectorSearch
from sessiond.store.database import Connection, Database
from sessiond.store.search import history, recall

log = logging.getLogger(__name__)

_SHORTLIST = 100
_WITH_NEIGHBOURS = 30
_MEMORY_CANDIDATES = 40
_PASSAGE_CHARS = 400
_FORGOTTEN = 1000
_INLINE_CHARS = 20_000

Ranked = list[tuple[recall.Candidate, ranking.Scored]]


@dataclass(frozen=True, kw_only=True)
class Search:
    """The parameters of one recall: whose history, what to find, and what the model has seen."""

    identity: str
    query: str
    now: int
    utc_offset: int
    limit: int
    rule: TagRule
    embedder: str | None = None
    embedder_wait_s: float = 10.0
    only_relevant: bool = False
    shown: Collection[str] = ()
    """Memories and messages that the model was given earlier, by id."""
    block: str = ""
    """The text of the memory block that it has."""
    in_view: recall.InView | None = None
    """The messages that the model sees in its own thread."""


class Recall:
    """Finds the memories and past messages that best match a query."""

    def __init__(self, database: Database, backend: MemoryBackend, meaning: VectorSearch) -> None:
        self._database = database
        self._backend = backend
        self._meaning = meaning

    async def search(self, wanted: Search) -> list[Hit]:
        """Return the best hits.

        An automatic recall adds the user's own statements, if they ask about themselves.
        """
        hits = await self._ranked(wanted)
        if wanted.only_relevant and self_statements.is_answerable(wanted.query):
            known = {hit.id for hit in hits}.union(wanted.shown)
            hits += [hit for hit in await self._self_statements(wanted) if hit.id not in known]
        return hits[: wanted.limit]

    async def _self_statements(self, wanted: Search) -> list[Hit]:
        said = await self._database.read(recall.recent_words, wanted.identity, wanted.in_view)
        if not said:
            return []
        forgotten, _ = await self._backend.page(wanted.identity, ["forgotten"], None, _FORGOTTEN)
        return await workers.run(
            self_statements.hits, wanted.query, said, wanted.block, forgotten, wanted.utc_offset
        )

    async def _ranked(self, wanted: Search) -> list[Hit]:
        terms = words.query_terms(wanted.query)
        if not wanted.query.strip() or (wanted.only_relevant and words.CHATTER.issuperset(terms)):
            return []
        nearest, memories = Nearest(), list[tuple[Memory, float]]()

        async def by_meaning(embedder: str) -> None:
            nonlocal nearest
            nearest = await self._nearest(embedder, wanted)

        async def from_backend() -> None:
            limit = max(_MEMORY_CANDIDATES, wanted.limit) + len(wanted.shown)
            search = self._backend.search
            memories.extend(
                await search(wanted.identity, wanted.query, "active", wanted.rule, limit)
            )

        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(from_backend)
                if wanted.embedder:
                    tasks.start_soon(by_meaning, wanted.embedder)
                read = self._database.read
                postings = await read(recall.postings, wanted.identity, terms, wanted.in_view)
        except ExceptionGroup as group:
            raise sole(group) from None

        if not (postings or memories or nearest.memories):
            return []
        question = ranking.Query(
            wanted.query,
            terms,
            postings or await read(recall.rarities, wanted.identity, terms),
            named_period(wanted.query, wanted.now),
        )
        remembered = _memory_hits(question, dict(memories), nearest, wanted)
        if wanted.only_relevant:  # A memory says in fewer words what its sources say.
            known = {hit.id for hit in remembered}.union(wanted.shown)
            found = (*dict(memories), *nearest.memories)
            sources = {
                s.message_id for memory in found if memory.id in known for s in memory.sources
            }
            wanted = replace(wanted, shown=sources.union(wanted.shown))
        said: list[Hit] = []
        if postings and (postings.counts or wanted.embedder):
            ranked, texts = await read(_best_messages, question, nearest, wanted)
            scores = {hit.id: hit.score for hit in remembered}
            quote = partial(_message_hits, ranked, texts, terms, wanted, scores)
            is_large = sum(len(message.text) for _, message in texts.values()) > _INLINE_CHARS
            said = await workers.run(quote) if is_large else quote()
        return sorted([*remembered, *said], key=lambda hit: -hit.score)[: wanted.limit]

    async def _nearest(self, embedder: str, wanted: Search) -> Nearest:
        """Search by meaning. If the embedder is late or down, recall goes by words alone."""
        try:
            with anyio.fail_after(wanted.embedder_wait_s):
                return await self._meaning.nearest(embedder, wanted.identity, wanted.query)
        except Exception as error:
            cause = "deadline" if isinstance(error, TimeoutError) else loggable(error)
            log.info("[memory:embedder] recall went by words alone: %s", cause)
            return Nearest()


def _best_messages(
    connection: Connection, question: ranking.Query, nearest: Nearest, wanted: Search
) -> tuple[Ranked, dict[str, history.Found]]:
    """Shortlist, score and load the best past messages.

    Each step needs the one before, so together they are one query.
    """
    postings, size = question.postings, max(_SHORTLIST, wanted.limit)
    pks = ranking.shortlist(postings, size) + nearest.messages(size // 2, postings.in_view)
    if not pks:
        return [], {}
    candidates = recall.candidates(connection, wanted.identity, pks)
    names = ranking.speakers(question.terms, candidates)
    question = replace(question, names=names, meaning=nearest.to_messages(pks))
    leaders = ranking.leaders(question, candidates, _WITH_NEIGHBOURS)
    around = recall.around(connection, wanted.identity, leaders, candidates)
    candidates += [candidate for candidate in around if candidate.pk not in postings.in_view]
    question = replace(question, meaning=nearest.to_messages([c.pk for c in candidates]))
    ranked = [
        (candidate, scored)
        for candidate, scored in ranking.score_messages(question, candidates)
        if (scored.relevant or not wanted.only_relevant) and candidate.id not in wanted.shown
    ]
    ranked = sorted(ranked, key=lambda item: (-item[1].score, -item[0].pk))[: wanted.limit * 3]
    if not ranked:
        return [], {}
    return ranked, recall.still_current(connection, [c for c, _ in ranked], wanted.limit)


def _message_hits(
    ranked: Ranked,
    found: dict[str, history.Found],
    terms: Sequence[str],
    wanted: Search,
    remembered: dict[str, float],
) -> list[Hit]:
    hits = []
    for candidate, (score, relevant) in ranked:
        if candidate.id not in found:
            continue
        thread_id, message = found[candidate.id]
        _, passage = best_passage(message.text, terms, _PASSAGE_CHARS)
        if wanted.only_relevant and _only_asks_the_same(passage, wanted.query, terms):
            continue
        speaker = message.name or ("the user" if candidate.by_human else "you")
        if correction := candidate.superseded_by:
            speaker += CORRECTED_LATER
            score = min(score, 0.9 * remembered.get(correction, math.inf))
        date = message.date(wanted.utc_offset)
        hits.append(Hit(message.id, "message", passage, score, relevant, date, speaker, thread_id))
    return hits


def _only_asks_the_same(passage: str, query: str, terms: Sequence[str]) -> bool:
    is_question = passage.endswith(("?", "\uff1f"))
    return passage == query.strip() or (
        is_question and set(terms).issuperset(words.query_terms(passage))
    )


def _memory_hits(
    question: ranking.Query, certainty: dict[Memory, float], nearest: Nearest, wanted: Search
) -> list[Hit]:
    hits = {}
    for memory in (*nearest.memories, *certainty):
        closeness = nearest.memories.get(memory, Closeness())
        score, relevant = ranking.score_memory(
            question, memory, closeness, certainty.get(memory, 0.0)
        )
        score *= wanted.rule.weight(memory)
        # A foreign backend is not trusted to have kept to these.
        allowed = memory.identity == wanted.identity and memory.status == "active"
        if (
            allowed
            and score
            and memory.id not in wanted.shown
            and (relevant or not wanted.only_relevant)
        ):
            hits[memory.id] = Hit(
                memory.id, "memory", memory.text, score, relevant, memory.noted_on
            )
    return list(hits.values())
