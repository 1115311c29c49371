"""Stamps messages and generations with their token counts, so that nothing is counted twice."""

from collections.abc import Sequence
from dataclasses import replace

from sessiond.core import attachments, workers
from sessiond.core.generations import Generation
from sessiond.core.messages import Message, total_tokens
from sessiond.prompt.prefix import native_tools
from sessiond.prompt.tokens import TokenCounter

_SMALLEST_SHARE, _GAP_TOKENS = 100, 40
PER_MESSAGE = 4
PER_IMAGE = 1000
"""Providers charge from a few hundred to about 1,600; reported usage corrects the total."""
PER_PAGE = 1500


async def sized(messages: Sequence[Message], counter: TokenCounter) -> list[Message]:
    """Return the messages with their token counts set."""
    counts = await counter.count([_countable(message) for message in messages])
    for index, message in enumerate(messages):
        if message.parts:
            counts[index] += await workers.run(_attached, message, counter)
    return [
        replace(message, tokens=count + PER_MESSAGE)
        for message, count in zip(messages, counts, strict=True)
    ]


async def fitted(results: Sequence[Message], room: int, counter: TokenCounter) -> list[Message]:
    """Size tool results to about `room` tokens at most, by showing the largest only in part."""
    results = await sized(results, counter)
    if total_tokens(results) <= room:
        return results
    share = 0
    for done, result in enumerate(sorted(results, key=lambda result: result.tokens)):
        share = max(room // (len(results) - done), _SMALLEST_SHARE)
        if result.tokens > share:
            break
        room -= result.tokens
    clipped = [
        replace(r, shown_chars=(r.shown_chars or len(r.text)) * (share - _GAP_TOKENS) // r.tokens)
        if r.tokens > share
        else r
        for r in results
    ]
    return await sized(clipped, counter)


async def measured(
    generation: Generation, counter: TokenCounter, like: Generation | None = None
) -> Generation:
    """Count its segments. Those that are the same in `like` keep their counts."""
    texts, known = segment_texts(generation), segment_texts(like) if like else {}
    reused = like.segments if like else {}
    new = [name for name in texts if name not in reused or texts[name] != known.get(name)]
    counts = dict(zip(new, await counter.count([texts[name] for name in new]), strict=True))
    return replace(generation, segments={name: {**reused, **counts}[name] for name in texts})


def segment_texts(generation: Generation) -> dict[str, str]:
    prefix = generation.prefix
    texts = {
        **({"tools": prefix.tools.advertised_text} if native_tools(prefix) else {}),
        **prefix.instructions,
        "memory": generation.block.text,
        "summary": generation.fold.digest,
    }
    return {name: text for name, text in texts.items() if text}


def _countable(message: Message) -> str:
    message = message.as_notice() if message.withheld else message
    calls = (f"{call.id} {call.name} {call.arguments}" for call in message.calls)
    thought = message.reasoning.text if message.reasoning and message.calls else None
    extras = (message.context, message.call_id, thought, *calls)
    return "\n".join([message.shown_text, *filter(None, extras)])


def _attached(message: Message, counter: TokenCounter) -> int:
    tokens = 0
    for part in message.parts:
        found = attachments.read(part) if part["type"] == "file" else None
        if found and found.media_type == "text/plain":
            tokens += counter.count_now(found.data.decode())
        elif found and found.media_type == "application/pdf":
            tokens += PER_PAGE * found.pages
        elif found or part["type"] == "image_url":
            tokens += PER_IMAGE
    return tokens
