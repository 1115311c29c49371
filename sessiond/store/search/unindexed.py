"""Searches an ephemeral thread for its own model, by reading it: no index has its words."""

from collections.abc import Sequence

from sessiond.core import words, workers
from sessiond.core.messages import Message
from sessiond.core.search_query import SearchQuery
from sessiond.protocol.paging import PageSize
from sessiond.store.database import Database
from sessiond.store.queries import messages
from sessiond.store.search.history import Found, Within
from sessiond.store.search.text_index import MAX_INDEXED_CHARS


async def search(
    database: Database, query: SearchQuery, within: Within, size: PageSize
) -> list[Found]:
    """Return the messages with the most of the query's words, and of those the newest first."""
    best: list[tuple[int, int, Message]] = []
    depths, wide = within.depths, size._replace(items=messages.BATCH)
    while page := await database.read(messages.page, within.branch, [depths], wide):
        scored = await workers.run(_scored, query, page)
        best = sorted([*best, *scored], reverse=True)[: size.items]
        depths = range(page[-1].depth + 1, depths.stop)
    return [Found(within.thread_id, message) for _, _, message in best]


def _scored(query: SearchQuery, page: Sequence[Message]) -> list[tuple[int, int, Message]]:
    found = []
    for message in page:
        text = message.whole_text[:MAX_INDEXED_CHARS]
        held = set(words.index_terms(text).split())
        count = sum(not held.isdisjoint(words.spellings(term)) for term in query.terms)
        if query.has_phrases_in(text) if query.phrases else count:
            found.append((count, message.depth, message))
    return found
