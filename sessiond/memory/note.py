"""Renders a recall note: corrections first, then the relevant hits, as many as fit."""

from collections.abc import Sequence

from sessiond.core.memories import CORRECTED_LATER, Hit, Note, Retraction
from sessiond.core.text import escape, fence, one_line, shorten
from sessiond.prompt.tokens import TokenCounter

MAX_HITS = 6

_HEADING = "Background from earlier conversations:\n"
_SAID = {"the user": "I told you", "you": "you told me"}
_MAX_CORRECTION_CHARS = 400


def hit_line(hit: Hit) -> str:
    """Write a hit as one line of a note.

    The note is part of the user's message, so it speaks as the user. Told "the user said", small
    models copy the line, or answer about some third person.
    """
    if not hit.speaker:
        return f"On {hit.date} you noted: {one_line(hit.text)}"
    speaker, corrected, _ = hit.speaker.partition(CORRECTED_LATER)
    said = _SAID.get(speaker) or f"{shorten(one_line(speaker), 40)} said"
    return f'On {hit.date} {said}{corrected}: "{one_line(hit.text)}"'


def _correction(change: Retraction) -> str:
    def quoted(text: str) -> str:
        return f'"{shorten(one_line(text), _MAX_CORRECTION_CHARS)}"'

    void = " or ".join(quoted(text) for text in change.former_texts if text != change.text)
    if not void:
        return f"Correction: {quoted(change.text)}"
    return f"Correction: not {void}, but {quoted(change.text)}"


async def render_note(
    depth: int,
    corrections: Sequence[Retraction],
    hits: Sequence[Hit],
    as_of: int,
    max_tokens: int,
    is_fenced: bool,
    counter: TokenCounter,
) -> Note | None:
    """Render the recall note for the message at `depth`, or return None if it would be empty.

    The first correction is given whatever its size. The rest may wait for the next note.
    """
    corrected = {correction.current_id for correction in corrections}
    entries = [(_correction(c), [c.item_id, c.current_id or c.item_id]) for c in corrections]
    entries += [(hit_line(hit), [hit.id]) for hit in hits if hit.id not in corrected]
    if not entries:
        return None
    lines = [f"{_line(escape(text), is_fenced)}\n" for text, _ in entries]
    tokens, *sizes = await counter.count([fence("recall", _HEADING) if is_fenced else "", *lines])
    body, ids = "", list[str]()
    for (_, shown), line, size in zip(entries, lines, sizes, strict=True):
        if line in body:
            ids += shown
        elif tokens + size <= max_tokens or (corrections and not ids):
            tokens, body, ids = tokens + size, body + line, ids + shown
    if not ids:
        return None
    text = fence("recall", _HEADING + body.rstrip()) if is_fenced else body.rstrip()
    return Note(depth, text, tokens, tuple(dict.fromkeys(ids)), as_of)


def _line(text: str, is_fenced: bool) -> str:
    return f"- {text}" if is_fenced else f"For background, {text[0].lower()}{text[1:]}"
