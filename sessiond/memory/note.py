"""Renders a recall note: the hits that the model does not already have, as many as fit."""

from collections.abc import Collection, Sequence

from sessiond.core.clock import to_datetime
from sessiond.core.memories import Hit, Note
from sessiond.core.text import escape, fence, one_line
from sessiond.prompt.tokens import TokenCounter

MAX_HITS = 5

_HEADING = "From memory, in case it helps. The user did not write this here.\n"


async def render_note(
    depth: int, hits: Sequence[Hit], shown: Collection[str], max_tokens: int, counter: TokenCounter
) -> Note | None:
    fresh = [hit for hit in hits if hit.id not in shown][:MAX_HITS]
    if not fresh:
        return None
    lines = [f"- ({to_datetime(h.created_at).date()}) {escape(one_line(h.text))}\n" for h in fresh]
    tokens, *sizes = await counter.count([fence("recall", _HEADING), *lines])
    body, ids = _HEADING, []
    for hit, line, size in zip(fresh, lines, sizes, strict=True):
        if tokens + size <= max_tokens:
            tokens, body = tokens + size, body + line
            ids.append(hit.id)
    return Note(depth, fence("recall", body.rstrip()), tokens, tuple(ids)) if ids else None
