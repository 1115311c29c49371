"""Clearing: the compaction that needs no model. It puts stubs in place of old, bulky parts. No I/O.

Tool results, large arguments and images are cleared. Prose, pinned messages and the newest tool
rounds never are. A stub gives the id that the `history` tool reads the original by, and keeps those
of its identifiers that the model would no longer see anywhere else.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from sessiond.compaction import ledger
from sessiond.core import attachments, jsontext
from sessiond.core.generations import Fold, Stub
from sessiond.core.messages import Message, ToolCall, groups, pair_results
from sessiond.prompt.sizes import PER_IMAGE, PER_MESSAGE

KEPT_ROUNDS = 5

_IDENTIFIERS_PER_STUB = 10
_STUB_TOKENS = 50
"""A guess, for the time before a stub is written."""
_BULKY_TOKENS, _BULKY_CHARS = 2 * _STUB_TOKENS, 400
_CHARS_PER_TOKEN = 4
_MARKER_CHARS = 60
_READ_BACKS_PER_DOUBLING, _MOST_DOUBLINGS = 2, 4
_MESSAGE_ID = re.compile(r"msg_[0-9a-f]+")
STUB = re.compile(r"\[Cleared [\d,]{1,20} chars; history id msg_")


class Candidate(NamedTuple):
    """A message that can be cleared."""

    message: Message
    saving: int
    """In tokens, roughly."""
    ripe_at: int
    """The depth of the message that made it old enough."""
    calls: Collection[int] = ()
    """The indexes of its calls whose arguments are bulky."""


def bulky_tokens(message: Message) -> int:
    """Estimate the tokens of a message that are not prose."""
    if message.role == "tool":
        return message.tokens
    if not (message.calls or message.parts):
        return 0
    arguments = sum(len(call.arguments) for call in message.calls) // _CHARS_PER_TOKEN
    return min(message.tokens, arguments + _images(message) * PER_IMAGE)


def caution(messages: Sequence[Message], fold: Fold) -> int:
    """Return a factor for how much to keep. It doubles as the model reads cleared messages back."""
    if not fold.stubs:
        return 1
    read = [
        found[0]
        for message in messages
        for call in message.calls
        if call.name == "history" and (found := _MESSAGE_ID.search(call.arguments[:200]))
    ]
    cleared = {each.id for each in messages if fold.stub_at(each.depth)} if read else set()
    doublings = sum(each in cleared for each in read) // _READ_BACKS_PER_DOUBLING
    return 1 << min(doublings, _MOST_DOUBLINGS)


def candidates(
    messages: Sequence[Message],
    fold: Fold,
    kept_rounds: int,
    pinned: Collection[int],
    is_kept: Callable[[str], bool],
) -> list[Candidate]:
    """List what can be cleared, in order. `is_kept` says whether a tool is never cleared.

    An image is also old once `kept_rounds` more of the user's messages have come.
    """
    grouped, done = groups(messages), {stub.depth for stub in fold.stubs}
    rounds = [group[0].depth for group in grouped if group[0].calls]
    requests = [group[0].depth for group in grouped if group[0].role == "user"]
    found: list[Candidate] = []
    rounds_seen = requests_seen = 0
    for group in grouped:
        first = group[0]
        rounds_seen += bool(first.calls)
        requests_seen += first.role == "user"
        ripe = rounds[rounds_seen + kept_rounds - 1 : rounds_seen + kept_rounds]
        if first.role == "user" or (first.parts and not first.calls):
            ripe += requests[requests_seen + kept_rounds - 1 : requests_seen + kept_rounds]
        if ripe and not (pinned and any(each.depth in pinned for each in group)):
            found += (
                c for c in _of_group(group, min(ripe), is_kept) if c.message.depth not in done
            )
    return found


def stubs(
    chosen: Sequence[Candidate],
    messages: Sequence[Message],
    digest: str,
    count: Callable[[str], int],
) -> list[Stub]:
    """Write the stubs of the chosen messages. `messages` and `digest` are all that is sent now."""
    bare = {each.message.depth: _stub(each, lambda text: (), lambda text: 0) for each in chosen}
    visible = set(ledger.identifiers(digest))
    uses: Counter[str] = Counter()
    for message in messages:
        own = ledger.identifiers_of(message)
        uses.update(own)
        stub = bare.get(message.depth)
        visible.update(ledger.identifiers_of(stub.applied(message)) if stub else own)

    def key_identifiers(text: str) -> list[str]:
        unseen = [word for word in ledger.identifiers(text) if word not in visible]
        ranked = sorted(unseen, key=lambda word: (-uses[word], "/" not in word))
        sizes = accumulate(map(len, ranked[:_IDENTIFIERS_PER_STUB]))
        # Or the stub of a short listing would be longer than the listing.
        best = {word for word, size in zip(ranked, sizes, strict=False) if size <= len(text) // 3}
        visible.update(best)
        return [word for word in unseen if word in best]

    return [_stub(each, key_identifiers, count) for each in chosen]


def with_stubs(fold: Fold, new: Sequence[Stub], newest_depth: int) -> Fold:
    merged = sorted((*fold.stubs, *new), key=lambda stub: stub.depth)
    return replace(fold, stubs=tuple(merged), cleared_at=newest_depth)


def _of_group(
    group: list[Message], ripe_at: int, is_kept: Callable[[str], bool]
) -> Iterator[Candidate]:
    first = group[0]
    images = _images(first) if first.role in ("user", "assistant") else 0
    bulky = {
        index: len(call.arguments) // _CHARS_PER_TOKEN - _STUB_TOKENS
        for index, call in enumerate(first.calls)
        if len(call.arguments) > _BULKY_CHARS and not is_kept(call.name)
    }
    if bulky or images:
        saving = sum(bulky.values()) + images * (PER_IMAGE - _STUB_TOKENS)
        yield Candidate(first, saving, ripe_at, bulky or ())
    if any(each.tokens > _BULKY_TOKENS for each in group[1:]):
        pairs = pair_results(first.calls, group[1:])
        results = (result for call, result in pairs if result and not is_kept(call.name))
        for result in sorted(results, key=lambda result: result.depth):
            if result.tokens > _BULKY_TOKENS and not result.withheld:
                yield Candidate(result, result.tokens - _STUB_TOKENS, ripe_at)


def _stub(
    chosen: Candidate, identifiers: Callable[[str], Sequence[str]], count: Callable[[str], int]
) -> Stub:
    message = chosen.message

    def marker(text: str, size: int) -> str:
        mentions = f". It mentions {' '.join(found)}" if (found := identifiers(text)) else ""
        return f"[Cleared {size:,} chars; history id {message.id}{mentions}]"

    def shorter(call: ToolCall) -> str:
        given = call.parsed_arguments()
        if given is None:  # Such arguments are not sent anyway.
            return ""
        kept, others, room = {}, {}, 2 * _BULKY_CHARS
        for key, value in given.items():
            text = value if isinstance(value, str) else jsontext.dumps(value)
            is_large = len(text) > _BULKY_CHARS // 2
            if (room := room - len(key) - (_MARKER_CHARS if is_large else len(text))) < 0:
                others[key] = value
            else:
                kept[key] = marker(text, len(text)) if is_large else value
        if others:  # The bulk is in their number, so they share one marker.
            text = jsontext.dumps(others)
            kept["…"] = marker(text, len(text))
        return jsontext.dumps(kept)

    if message.role == "tool":
        text = marker(message.shown_text, len(message.whole_text))
        if images := _images(message):
            text += f" [{images} image(s) cleared. Call the tool again if you need to look.]"
        return Stub(message.depth, max(0, message.tokens - PER_MESSAGE - count(text)), text)
    text, saved = "", 0
    if images := _images(message):
        text = f"[An image was cleared from message {message.id}. Ask for it if you need it again.]"
        saved = images * (PER_IMAGE - count(text))
    if message.role == "user":
        return Stub(message.depth, saved, text)
    calls = list(enumerate(message.calls))
    arguments = tuple(shorter(call) if index in chosen.calls else "" for index, call in calls)
    saved += sum(count(c.arguments) - count(arguments[at]) for at, c in calls if arguments[at])
    return Stub(message.depth, max(0, min(saved, message.tokens - 1)), text, arguments)


def _images(message: Message) -> int:
    return sum(map(attachments.is_image, message.parts))
