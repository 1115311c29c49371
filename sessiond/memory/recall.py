"""Searches one identity's memories and past messages, by words and, if it can, by meaning."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, repeat, zip_longest
from typing import NamedTuple

import anyio

from sessiond.core import workers
from sessiond.core.errors import loggable, sole
from sessiond.core.memories import Hit, Memory, TagRule
from sessiond.core.scopes import Viewer
from sessiond.memory import asking, gate, past_messages, quoting, ranking, self_statements
from sessiond.memory.backend import MemoryBackend
from sessiond.memory.past_messages import Quotable, Ranking
from sessiond.memory.periods import named_period
from sessiond.memory.vector_search import Closeness, Nearest, VectorSearch
from sessiond.store.database import Database
from sessiond.store.search import recall

log = logging.getLogger(__name__)

_MEMORY_CANDIDATES = 40
_FORGOTTEN = 1000
_INLINE_CHARS = 20_000
_POOL = 40


@dataclass(frozen=True, kw_only=True)
class Search:
    """The parameters of one recall: whose history, what to find, and what the model has seen."""

    viewer: Viewer
    query: str
    now: int
    utc_offset: int
    limit: int
    rule: TagRule
    """It has the viewer's scopes."""
    embedder: str | None = None
    embedder_wait_s: float = 10.0
    only_relevant: bool = False
    """It is for a note, and the query is a message that the user sent."""
    before: Sequence[str] = ()
    """The user's message before that one, and the reply to it."""
    note_tokens: int = 0
    shown: Collection[str] = ()
    """Memories and messages that the model was given earlier, by id."""
    block: str = ""
    """The text of the memory block that it has."""
    in_view: recall.InView | None = None
    """The messages that the model sees in its own thread."""


class Recalled(NamedTuple):
    """The hits of one recall, the most wanted first."""

    hits: Sequence[Hit] = ()
    share_of_cap: float = 0.0
    """How much of its cap a note should spend on past messages."""


class Recall:
    """Finds the memories and past messages that best match a query."""

    def __init__(self, database: Database, backend: MemoryBackend, meaning: VectorSearch) -> None:
        self._database = database
        self._backend = backend
        self._meaning = meaning

    async def search(self, wanted: Search) -> Recalled:
        """Return the best hits. For a note, only those that it should hold."""
        asked = asking.read(wanted.query, wanted.before)
        if not wanted.only_relevant:
            asked = asked._replace(
                parts=[asking.Part(wanted.query)] if wanted.query.strip() else []
            )
        recalled = await self._ranked(asked, wanted) if asked.parts else Recalled()
        if wanted.only_relevant and self_statements.is_answerable(asked.text):
            known = {hit.id for hit in recalled.hits[: quoting.JUDGED_HITS]}.union(wanted.shown)
            own = [hit for hit in await self._self_statements(asked, wanted) if hit.id not in known]
            hits = _distinct([*recalled.hits[: quoting.JUDGED_HITS], *own, *recalled.hits])
            recalled = Recalled(
                hits, max(recalled.share_of_cap, gate.share_of_cap(bool(own), False))
            )
        return recalled._replace(hits=recalled.hits[: wanted.limit])

    async def _self_statements(self, asked: asking.Asked, wanted: Search) -> list[Hit]:
        said = await self._database.read(recall.recent_words, wanted.viewer, wanted.in_view)
        if not said:
            return []
        forgotten = await self._forgotten(wanted.viewer.identity)
        return await workers.run(
            self_statements.hits, asked.text, said, wanted.block, forgotten, wanted.utc_offset
        )

    async def _forgotten(self, identity: str) -> Sequence[Memory]:
        forgotten, _ = await self._backend.page(identity, ["forgotten"], None, _FORGOTTEN)
        return forgotten

    async def _ranked(self, asked: asking.Asked, wanted: Search) -> Recalled:
        read, weights = self._database.read, [part.term_weights() for part in asked.parts]
        terms = list(dict.fromkeys(chain.from_iterable(weights)))
        postings, memories, nearest = await self._look_up(asked, terms, wanted)
        if not (postings or memories or any(each.memories for each in nearest)):
            return Recalled()
        statistics = postings or await read(recall.rarities, wanted.viewer.identity, terms)
        period = named_period(asked.text, wanted.now)
        parts = [
            (ranking.Query(asked.text, own, statistics, period), near)
            for own, near in zip(weights, nearest, strict=True)
        ]
        remembered = _best_of(_memory_hits(q, memories, near, wanted) for q, near in parts)
        if not postings or not (postings.counts or wanted.embedder):
            return Recalled(remembered)
        shown = set(wanted.shown)
        if wanted.only_relevant:  # A memory says in fewer words what its sources say.
            known = shown.union(hit.id for hit in remembered)
            found = chain(memories, *(each.memories for each in nearest))
            shown.update(s.message_id for each in found if each.id in known for s in each.sources)
        limit = _POOL if wanted.only_relevant else wanted.limit
        rankings = [
            await read(past_messages.best, wanted.viewer, question, near, shown, limit)
            for question, near in parts
        ]
        said = await self._said(
            asked, rankings, nearest[0], replace(wanted, shown=shown), remembered
        )
        if wanted.only_relevant:
            return said._replace(hits=[*remembered, *said.hits])
        return said._replace(hits=sorted([*remembered, *said.hits], key=lambda hit: -hit.score))

    async def _look_up(
        self, asked: asking.Asked, terms: Sequence[str], wanted: Search
    ) -> tuple[recall.Postings | None, dict[Memory, float], list[Nearest]]:
        """Ask the word index, the memory backend and the embedder, all at once."""
        nearest, memories = [Nearest() for _ in asked.parts], dict[Memory, float]()

        async def by_meaning(embedder: str, index: int) -> None:
            nearest[index] = await self._nearest(embedder, asked.parts[index].whole, wanted)

        async def from_backend() -> None:
            limit = max(_MEMORY_CANDIDATES, wanted.limit) + len(wanted.shown)
            is_one = asked.is_follow_up or len(asked.parts) == 1
            query = asked.parts[0].whole if is_one else asked.text
            search = self._backend.search
            memories.update(
                await search(wanted.viewer.identity, query, "active", wanted.rule, limit)
            )

        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(from_backend)
                for index in range(len(nearest)) if wanted.embedder else ():
                    tasks.start_soon(by_meaning, wanted.embedder or "", index)
                read = self._database.read
                postings = await read(recall.postings, wanted.viewer, terms, wanted.in_view)
        except ExceptionGroup as group:
            raise sole(group) from None
        return postings, memories, nearest

    async def _said(
        self,
        asked: asking.Asked,
        rankings: Sequence[Ranking],
        nearest: Nearest,
        wanted: Search,
        remembered: Sequence[Hit],
    ) -> Recalled:
        """Decide whether the past messages are worth a note, and quote them."""
        read, postings = self._database.read, rankings[0].question.postings
        has_meaning = any(each.question.meaning for each in rankings)
        facts: list[Quotable] = []
        if has_meaning and wanted.only_relevant:
            facts = await read(past_messages.near_facts, wanted.viewer, nearest, postings)
            facts = [each for each in facts if each.found.message.id not in wanted.shown]
        worthy = [quoting.worth_a_note(each, wanted.query) for each in rankings]
        evidence = max(map(quoting.evidence, rankings, worthy, repeat(facts)))
        chance = gate.confidence(asked, evidence) if facts or any(worthy) else 0.0
        share, chosen = gate.share_of_cap(chance, has_meaning), rankings[0].quotable
        room = None
        if wanted.only_relevant:
            if not share:
                return Recalled()
            ordered = list(map(quoting.reranked, rankings, worthy))
            leading, newer = [each[0] for each in ordered if each], list[Quotable]()
            for old in (each[0] for each in worthy if each and each[0].match.candidate.by_human):
                newer += await read(
                    past_messages.replacing, wanted.viewer, asked.text, old, postings
                )
            newer = [each for each in newer if each.found.message.id not in wanted.shown]
            unasked = [*newer, *facts]
            if unasked and (forgotten := await self._forgotten(wanted.viewer.identity)):
                unasked = await workers.run(quoting.not_forgotten, unasked, forgotten)
            chosen = [*leading, *unasked, *filter(None, chain(*zip_longest(*ordered)))]
            essential = {each.found.message.id for each in (*leading, *newer)}
            room = quoting.NoteRoom(wanted.note_tokens, share, essential)
        quote = partial(
            quoting.hits,
            chosen,
            {term for each in rankings for term in each.question.terms},
            {each.found.message.id for each in chain(*worthy)} if share else (),
            remembered,
            wanted.utc_offset,
            room,
        )
        is_large = sum(len(each.found.message.text) for each in chosen) > _INLINE_CHARS
        return Recalled(await workers.run(quote) if is_large else quote(), share)

    async def _nearest(self, embedder: str, query: str, wanted: Search) -> Nearest:
        """Search by meaning. If the embedder is late or down, recall goes by words alone."""
        try:
            with anyio.fail_after(wanted.embedder_wait_s):
                return await self._meaning.nearest(embedder, wanted.viewer, query)
        except Exception as error:
            cause = "deadline" if isinstance(error, TimeoutError) else loggable(error)
            log.info("[memory:embedder] recall went by words alone: %s", cause)
            return Nearest()


def _distinct(hits: Iterable[Hit]) -> list[Hit]:
    first: dict[str, Hit] = {}
    for hit in hits:
        first.setdefault(hit.id, hit)
    return list(first.values())


def _best_of(lists: Iterable[list[Hit]]) -> list[Hit]:
    return _distinct(sorted(chain.from_iterable(lists), key=lambda hit: -hit.score))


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
        allowed = memory.identity == wanted.viewer.identity and memory.status == "active"
        if (
            allowed
            and score
            and memory.id not in wanted.shown
            and (relevant or not wanted.only_relevant)
        ):
            hits[memory.id] = memory.as_hit(score, relevant)
    return list(hits.values())
