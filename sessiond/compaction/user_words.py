"""Keeps the user's own folded messages verbatim, because a summary can drop or twist them. No I/O.

If they all fit, they all stay. Otherwise a long message is cut to its two ends, and room goes to
rules, then to what the user said of themselves, then to other statements, and then to requests,
the newest first within each. Messages such as "go on" are left out.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import get_args

from sessiond.core import statements
from sessiond.core.generations import Fold, Quote
from sessiond.core.memories import CORRECTED_LATER
from sessiond.core.messages import Message
from sessiond.core.secrets import mask_secrets
from sessiond.core.text import escape, fence

Count = Callable[[str], int]

GAP = " […] "
_HEADING = "What I told you in those messages:"
_SECTION = re.compile(r"\n?<user_words>\n(?:(?!<user_words>\n).)*?\n</user_words>", re.DOTALL)
_RANKS = get_args(statements.Kind)
_LINE_TOKENS, _DATE_TOKENS = 3, 9
_MOST_CHARS_PER_TOKEN = 8
_LONG_SHARE = 0.2
"""Of the room. When room is short, a message that takes more than this is cut."""
_SHORTEST_CUT_TOKENS = 40


def choose(
    earlier: Sequence[Quote],
    folded: Sequence[Message],
    max_tokens: int,
    utc_offset: int,
    count_tokens: Count,
) -> tuple[Quote, ...]:
    """Pick, from the earlier quotes and the newly folded messages, those that stay."""

    def count(text: str) -> int:
        return count_tokens(escape(text))

    room = max_tokens - count_tokens(fence("user_words", _HEADING))
    if room <= 0:
        return ()
    quotes = [*earlier, *_quotes(folded, room * _MOST_CHARS_PER_TOKEN, utc_offset)]
    if len(whole := _fill(quotes, room, count)) == len(quotes):
        return tuple(whole)

    newest = {quote.text: quote for quote in quotes if _RANKS[quote.rank] != "chatter"}
    wanted = sorted(newest.values(), key=lambda quote: (quote.rank, -quote.depth))
    longest = max(_SHORTEST_CUT_TOKENS, int(room * _LONG_SHARE))
    chosen = _fill((_within(quote, longest, count) for quote in wanted), room, count)
    spare = max_tokens - count_tokens(render(chosen)) - _LINE_TOKENS
    uncut = {quote.depth: quote for quote in wanted}
    for index, quote in enumerate(chosen):  # What is left over goes back to those that were cut.
        if spare > 0 and quote != uncut[quote.depth]:
            chosen[index] = _within(uncut[quote.depth], count(quote.text) + spare, count)
            spare -= count(chosen[index].text) - count(quote.text)
    return tuple(sorted(chosen, key=lambda quote: quote.depth))


def render(quotes: Iterable[Quote]) -> str:
    lines = []
    in_order = sorted(quotes, key=lambda quote: quote.depth)
    for date, of_day in groupby(in_order, key=lambda quote: quote.date):
        lines += [f"On {date}:", *map(_line, of_day)]
    return fence("user_words", "\n".join([_HEADING, *lines])) if lines else ""


def with_quotes(fold: Fold, quotes: Iterable[Quote]) -> Fold:
    """Put fewer or changed quotes in a fold and its digest. A kept message is not sent twice."""
    quotes = tuple(quotes)
    section = render(quote for quote in quotes if quote.depth not in fold.kept)
    digest = _SECTION.sub(lambda _: f"\n{section}" if section else "", fold.digest)
    return replace(fold, quotes=quotes, digest=digest)


def without(fold: Fold, depths: Collection[int]) -> Fold:
    """Remove the quotes of the messages at `depths` from a fold and its digest."""
    if not any(quote.depth in depths for quote in fold.quotes):
        return fold
    return with_quotes(fold, (quote for quote in fold.quotes if quote.depth not in depths))


def requoted(quote: Quote, text: str) -> Quote:
    """Quote a message again after a purge. Masking the old quote could miss a secret at a cut."""
    text = mask_secrets(text.strip())
    return replace(quote, text=_ends(text, len(quote.text)) if GAP in quote.text else text)


def _line(quote: Quote) -> str:
    return f'- "{quote.text}"' + (CORRECTED_LATER if quote.is_corrected else "")


def _quotes(messages: Sequence[Message], max_chars: int, utc_offset: int) -> Iterable[Quote]:
    own = statements.own_sentences(messages)
    for message in messages:
        if message.depth in own and (text := message.text.strip()):
            kinds = [sentence.kind for sentence in own[message.depth]] or ["request"]
            # Masked before the last cut, as half of a key might not be known for one.
            text = _ends(mask_secrets(_ends(text, 4 * max_chars)), max_chars)
            rank = min(map(_RANKS.index, kinds))
            yield Quote(message.depth, message.created_at, message.date(utc_offset), text, rank)


def _fill(quotes: Iterable[Quote], room: int, count: Count) -> list[Quote]:
    """Take as many quotes as fit, in their order. One that does not fit is skipped."""
    chosen, dates = [], set[str]()
    for quote in quotes:
        if room <= _LINE_TOKENS:
            break
        cost = count(_line(quote)) + 1 + (0 if quote.date in dates else _DATE_TOKENS)
        if cost <= room:
            chosen.append(quote)
            dates.add(quote.date)
            room -= cost
    return chosen


def _within(quote: Quote, max_tokens: int, count: Count) -> Quote:
    """Cut the middle out of a quote until it fits in `max_tokens`."""
    text = quote.text
    while (size := count(text)) > max_tokens:
        text = _ends(quote.text, int(len(text) * max_tokens / size * 0.97))
    return replace(quote, text=text)


def _ends(text: str, max_chars: int) -> str:
    if len(text) <= max_chars:
        return text
    half = max(1, (max_chars - len(GAP)) // 2)
    return text[:half] + GAP + text[-half:]
