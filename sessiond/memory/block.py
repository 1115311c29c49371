"""Renders the <memory> block: beliefs, then learnings, as many as fit."""

from collections.abc import Sequence

from sessiond.core.generations import MemoryBlock
from sessiond.core.memories import Memory
from sessiond.core.text import escape, fence, one_line
from sessiond.prompt.tokens import TokenCounter

MAX_CANDIDATES = 400

_HEADINGS = {"belief": "About the user:", "learning": "How to work:"}


async def render_block(
    memories: Sequence[Memory], max_tokens: int, counter: TokenCounter
) -> MemoryBlock:
    """A line that does not fit is skipped, and shorter ones after it are still tried."""
    ordered = sorted(memories, key=lambda memory: memory.kind != "belief")
    lines = [f"- {escape(one_line(memory.text))}\n" for memory in ordered]
    fixed = [fence("memory", ""), *(f"{heading}\n" for heading in _HEADINGS.values())]
    wrapper, *sizes = await counter.count(fixed + lines)
    unpaid_headings = dict(zip(_HEADINGS, sizes, strict=False))
    room, body, ids = max_tokens - wrapper, "", []
    for memory, line, size in zip(ordered, lines, sizes[len(_HEADINGS) :], strict=True):
        if (cost := size + unpaid_headings.get(memory.kind, 0)) <= room:
            if unpaid_headings.pop(memory.kind, None) is not None:
                body += f"{_HEADINGS[memory.kind]}\n"
            room, body = room - cost, body + line
            ids.append(memory.id)
    if not ids:
        return MemoryBlock("empty")
    return MemoryBlock("rendered", fence("memory", body.rstrip()), tuple(ids))
