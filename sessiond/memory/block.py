"""Renders the <memory> block: beliefs, then learnings, as many as fit."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from sessiond.core.generations import MemoryBlock
from sessiond.core.memories import Memory, last_said_on
from sessiond.core.text import escape, fence, one_line
from sessiond.memory import expiry
from sessiond.prompt.tokens import TokenCounter
from sessiond.prompt.wording import REMEMBERED

MAX_CANDIDATES = 400

_HEADINGS = {"belief": REMEMBERED, "learning": "How to work:"}
_RELATIVE_TIME = re.compile(
    r"\b(?:today|tonight|tomorrow|yesterday|ago|soon|currently|\w+day"
    r"|(?:next|last|this|in \w+) (?:weekend|week|month|year)s?)\b",
    re.IGNORECASE,
)


async def render_block(
    memories: Sequence[Memory], max_tokens: int, utc_offset: int, counter: TokenCounter
) -> MemoryBlock:
    """Render the block from `memories`, in their order. A line that does not fit is skipped."""
    if not memories:
        return MemoryBlock("empty")
    lines = [_line(memory, utc_offset) for memory in memories]
    fixed = [fence("memory", ""), *(f"{heading}\n" for heading in _HEADINGS.values())]
    wrapper, *sizes = await counter.count(fixed + [f"{line}\n" for line in lines])
    unpaid_headings = dict(zip(_HEADINGS, sizes, strict=False))
    room = max_tokens - wrapper
    chosen: dict[str, dict[str, str]] = {heading: {} for heading in _HEADINGS.values()}
    for memory, line, size in zip(memories, lines, sizes[len(_HEADINGS) :], strict=True):
        if (cost := size + unpaid_headings.get(memory.kind, 0)) <= room:
            unpaid_headings.pop(memory.kind, None)
            chosen[_HEADINGS[memory.kind]][memory.id] = line
            room -= cost
    block = _block(chosen)
    unfitted = (each.id for each in memories if each.pinned and each.id not in block.memory_ids)
    return replace(block, unfitted_pins=tuple(unfitted))


def without(block: MemoryBlock, forgotten: Collection[str]) -> MemoryBlock:
    """Return the block without the lines of the `forgotten` memories."""
    ids, heading = iter(block.memory_ids), ""
    kept: dict[str, dict[str, str]] = {}
    for line in block.text.split("\n")[1:-1]:
        if not line.startswith("- "):
            heading = line
        elif (memory_id := next(ids)) not in forgotten:
            kept.setdefault(heading, {})[memory_id] = line
    rest = _block(kept)
    return replace(block, state=rest.state, text=rest.text, memory_ids=rest.memory_ids)


def _line(memory: Memory, utc_offset: int) -> str:
    """Write one memory's line.

    What may be relative to when it was said carries its date. Only English can be told apart.
    """
    line = f"- {escape(one_line(memory.text))}"
    said_on = last_said_on(memory, utc_offset)
    is_relative = _RELATIVE_TIME.search(memory.text) or not memory.text.isascii()
    if is_relative or expiry.last_day(memory.text, said_on):
        return f"{line} (said {said_on})"
    return line


def _block(sections: dict[str, dict[str, str]]) -> MemoryBlock:
    filled = {heading: lines for heading, lines in sections.items() if lines}
    if not filled:
        return MemoryBlock("empty")
    body = "\n".join("\n".join([heading, *lines.values()]) for heading, lines in filled.items())
    ids = tuple(memory_id for lines in filled.values() for memory_id in lines)
    return MemoryBlock("rendered", fence("memory", body), ids)
