"""Renders a recall note: as many of the best hits as fit, by date, and then any corrections.

What was said last comes last, so a fact that has changed ends with its present value.
"""

from collections.abc import Sequence
from itertools import groupby

from sessiond.core.memories import CORRECTED_LATER, Hit, Note, Retraction
from sessiond.core.text import escape, fence, one_line, shorten
from sessiond.prompt.tokens import TokenCounter

MAX_HITS = 24

_HEADING = "Background from earlier conversations:\n"
_SAID = {"the user": "I told you", "you": "you told me"}
_MAX_CORRECTION_CHARS = 400
_DATE_TOKENS = 7


def hit_line(hit: Hit, has_date: bool = True) -> str:
    """Write a hit as one line of a note. Only the first line of each day has the date.

    The note is part of the user's message, so it speaks as the user. Told "the user said", small
    models copy the line, or answer about some third person.
    """
    when = f"On {hit.date}" if has_date else "Then"
    if not hit.speaker:
        return f"{when} you noted: {one_line(hit.text)}"
    speaker, corrected, _ = hit.speaker.partition(CORRECTED_LATER)
    said = _SAID.get(speaker) or f"{shorten(one_line(speaker), 40)} said"
    return f'{when} {said}{corrected}: "{one_line(hit.text)}"'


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
    message_share: float,
    is_fenced: bool,
    counter: TokenCounter,
) -> Note | None:
    """Render the recall note for the message at `depth`, or return None if it would be empty.

    The first correction is given whatever its size. The rest may wait for the next note. Past
    messages, but for the essential ones, are added only while the note is within `message_share` of
    `max_tokens`.
    """
    corrected = {correction.current_id for correction in corrections}
    hits = [hit for hit in hits if hit.id not in corrected]
    if not (corrections or hits):
        return None

    def line(text: str) -> str:
        return f"{_line(escape(text), is_fenced)}\n"

    notices, undated = (
        [line(_correction(c)) for c in corrections],
        [line(hit_line(h, False)) for h in hits],
    )
    heading = fence("recall", _HEADING) if is_fenced else ""
    tokens, *sizes = await counter.count([heading, *notices, *undated])
    ending, ids = "", list[str]()
    for change, text, size in zip(corrections, notices, sizes, strict=False):
        if text in ending or tokens + size <= max_tokens or not ids:
            ids += [change.item_id, change.current_id or change.item_id]
            if text not in ending:
                tokens, ending = tokens + size, ending + text
    chosen: dict[str, Hit] = {}
    for hit, text, size in zip(hits, undated, sizes[len(notices) :], strict=True):
        twin = chosen.get(text)
        wider = chosen | {text: max(twin or hit, hit, key=_when)}
        more = (0 if twin else size) + _DATE_TOKENS * (_days(wider) - _days(chosen))
        is_extra = chosen and hit.speaker and not (twin or hit.is_essential)
        if tokens + more <= max_tokens * (message_share if is_extra else 1):
            tokens, chosen = tokens + more, wider
            ids.append(hit.id)
    if not ids:
        return None
    days = groupby(sorted(chosen.values(), key=_when), key=lambda hit: hit.date)
    lines = (line(hit_line(hit, not at)) for _, day in days for at, hit in enumerate(day))
    body = "".join(lines) + ending
    text = fence("recall", _HEADING + body.rstrip()) if is_fenced else body.rstrip()
    return Note(depth, text, tokens, tuple(dict.fromkeys(ids)), as_of)


def _days(chosen: dict[str, Hit]) -> int:
    return len({hit.date for hit in chosen.values()})


def _when(hit: Hit) -> tuple[str, tuple[int, ...]]:
    return hit.date, hit.order


def _line(text: str, is_fenced: bool) -> str:
    return f"- {text}" if is_fenced else f"For background, {text[0].lower()}{text[1:]}"
