"""Searches past messages, and checks quoted phrases against the text, which no index holds."""

from collections.abc import Sequence
from itertools import islice

from sessiond.core import workers
from sessiond.core.scopes import Viewer
from sessiond.core.search_query import SearchQuery
from sessiond.protocol.paging import PageSize
from sessiond.store.database import Database
from sessiond.store.search import history
from sessiond.store.search.history import Found, Within
from sessiond.store.search.text_index import MAX_INDEXED_CHARS

_CANDIDATES_AT_ONCE = 500


async def search(
    database: Database,
    viewer: Viewer,
    query: SearchQuery,
    within: Within | None,
    offset: int,
    size: PageSize,
) -> tuple[Sequence[Found], int | None]:
    """Return a page of the best matches, and the offset of the next page if there is one."""
    if not query.phrases:
        found, has_more = await database.read(history.search, viewer, query, within, offset, size)
        return found, offset + len(found) if has_more else None
    hits: list[Found] = []
    wide, has_more, room = size._replace(items=_CANDIDATES_AT_ONCE), True, size.bytes
    while has_more:
        found, has_more = await database.read(history.search, viewer, query, within, offset, wide)
        for index, length in await workers.run(_matches, query, found, size.items + 1 - len(hits)):
            room -= length
            if len(hits) == size.items or (hits and room < 0):
                return hits, offset + index
            hits.append(found[index])
        offset += len(found)
    return hits, None


def _matches(query: SearchQuery, found: Sequence[Found], most: int) -> list[tuple[int, int]]:
    """Return the place and the length of the first few messages that have the phrases."""
    texts = enumerate(each.message.whole_text for each in found)
    passed = ((i, len(text)) for i, text in texts if query.has_phrases_in(text[:MAX_INDEXED_CHARS]))
    return list(islice(passed, most))
