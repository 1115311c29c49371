"""Stamps messages and generations with their token counts, so that nothing is counted twice."""

from collections.abc import Sequence

from sessiond.core import attachments, documents, workers
from sessiond.core.generations import Generation
from sessiond.core.messages import Message, total_tokens
from sessiond.core.records import replace
from sessiond.prompt.documents.extraction import with_text
from sessiond.prompt.prefix import native_tools
from sessiond.prompt.tokens import TokenCounter

_SMALLEST_SHARE, _GAP_TOKENS = 100, 40
PER_MESSAGE = 4
PER_IMAGE = 1000
"""Providers charge from a few hundred to about 1,600; reported usage corrects the total."""
PER_PAGE = 1500


async def sized(
    messages: Sequence[Message], counter: TokenCounter, takes_pdfs: bool = True
) -> list[Message]:
    """Return the messages with their token counts set, and so with their documents read.

    For a model that is known to take no PDFs, one counts as its text alone.
    """
    counts, messages = await counter.count(list(map(_countable, messages))), list(messages)
    for index, message in enumerate(messages):
        if message.parts:
            messages[index] = message = replace(message, parts=await with_text(message.parts))
            if not message.withheld:
                counts[index] += await workers.run(_attached, message, counter, takes_pdfs)
    return [
        replace(message, tokens=count + PER_MESSAGE)
        for message, count in zip(messages, counts, strict=True)
    ]


async def fitted(
    results: Sequence[Message], room: int, counter: TokenCounter, takes_pdfs: bool = True
) -> list[Message]:
    """Size tool results to about `room` tokens at most, by showing the largest only in part."""
    results = await sized(results, counter, takes_pdfs)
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
        if r.tokens > share and not r.parts
        else r
        for r in results
    ]
    for shrink in (lambda result: _with_less_text(result, share), _without_media):
        clipped = [shrink(r) if r.tokens > share and r.parts else r for r in clipped]
        clipped = await sized(clipped, counter, takes_pdfs)
    return clipped


def _with_less_text(result: Message, share: int) -> Message:
    """Give a result's own text about a quarter of its share, and that of its files another."""
    files = sum(part["type"] == "file" for part in result.parts)
    each = share // max(1, files)
    return replace(
        result,
        shown_chars=share
        if (result.shown_chars or len(result.text)) > share
        else result.shown_chars,
        shown_file_bytes=min(each, result.shown_file_bytes or each) if files else None,
    )


def _without_media(result: Message) -> Message:
    return replace(result, hides_media=True)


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


def _attached(message: Message, counter: TokenCounter, takes_pdfs: bool) -> int:
    tokens, clip = 0, message.file_clipper()
    for part in message.parts:
        found = attachments.read(part) if part["type"] == "file" else None
        kind, text, media = found.media_type if found else "", "", 0
        if document := documents.of(part):
            text = document.text
        elif found and kind == "text/plain":
            text = found.data.decode()
        if found and kind == attachments.PDF:
            media = PER_PAGE * found.pages if takes_pdfs else 0
        elif kind.startswith("image/") or part["type"] == "image_url":
            media = PER_IMAGE
        as_text = counter.count_now(clip(text)) if text else 0
        tokens += max(as_text, 0 if message.hides_media else media)
    return tokens
