"""Decides where a request belongs: its thread, what of it is new, and whether it came before."""

from collections.abc import Collection
from typing import NamedTuple

from sessiond.core.exchanges import DIGEST_CHARS, Exchange, Owner
from sessiond.http import errors
from sessiond.http.matching import Matcher
from sessiond.http.request import IN_HISTORY, ChatRequest
from sessiond.store.database import Connection
from sessiond.store.queries import exchanges

_RETRY_WINDOW_MS = 15 * 60_000


class Place(NamedTuple):
    """Where a request's messages go. With no thread, they begin one."""

    thread_id: str | None = None
    parent: Exchange | None = None
    start: int = 0
    """The index of the first message that is new."""
    at_end: bool = False
    """They follow whatever the thread now ends with, which may be more than `parent`."""
    earlier: Exchange | None = None
    """The last time that these same messages were sent."""
    sends_only_new: bool = False
    """Its client has done so before, so a whole history from it, as for an edit, is no habit."""


def find(
    connection: Connection, owner: Owner, request: ChatRequest, busy: Collection[str], now: int
) -> Place:
    """Place a request by the ids that it gives or, failing those, by its history."""
    if request.key and (earlier := exchanges.newest(connection, owner, key=request.key)):
        assert earlier.attempt
        if (earlier.asked, earlier.attempt["setup"]) != (request.asked, request.setup):
            problem = "That Idempotency-Key came with another request."
            raise errors.refusal(409, "idempotency_key_reused", problem, "Use a new key.")
        return _place_of_retry(connection, owner, request, earlier)
    place = _by_history(connection, owner, request, busy)
    if place.at_end:
        if place.parent and _is_said_again(request, place.parent):
            return _place_of_retry(connection, owner, request, place.parent)
        return place
    if place.thread_id and place.start == request.history.unanswered:
        same = {"thread_id": place.thread_id, "parent_id": place.parent and place.parent.id}
        return place._replace(
            earlier=exchanges.newest(connection, owner, asked=request.asked, **same)
        )
    if request.is_retry and not (place.thread_id or request.name):
        return _first_try(connection, owner, request, now) or place
    return place


def _place_of_retry(
    connection: Connection, owner: Owner, request: ChatRequest, earlier: Exchange
) -> Place:
    """Place a request where its earlier try was."""
    parent = (
        exchanges.newest(connection, owner, id=earlier.parent_id) if earlier.parent_id else None
    )
    return Place(
        earlier.thread_id,
        parent,
        request.history.unanswered,
        earlier=earlier,
        sends_only_new=_sent_only_new(earlier),
    )


def _first_try(
    connection: Connection, owner: Owner, request: ChatRequest, now: int
) -> Place | None:
    """Find where a request that began a thread went unanswered a moment ago.

    Nothing tells it from another chat that opens alike, so it gets no reply that one has had.
    """
    earlier = exchanges.newest(connection, owner, asked=request.asked, is_named=False)
    if earlier and _went_unanswered(earlier) and now - earlier.created_at < _RETRY_WINDOW_MS:
        place = _place_of_retry(connection, owner, request, earlier)
        if request.history.chains[-1:] == ([place.parent.chain] if place.parent else []):
            return place
    return None


def _by_history(
    connection: Connection, owner: Owner, request: ChatRequest, busy: Collection[str]
) -> Place:
    """Place a request by its previous response, its thread's name, or a match of its history."""
    history, thread_id = request.history, None
    if request.previous_id:
        if (parent := exchanges.newest(connection, owner, id=request.previous_id)) is None:
            raise errors.refusal(
                404,
                "previous_response_not_found",
                f"There is no response {request.previous_id[:80]!r}.",
                "Its thread may have been deleted. Send the whole history in its place.",
                "previous_response_id",
            )
        repeated = [call["id"] for call in history.messages[0].get("tool_calls", ())]
        is_repeated = bool(repeated and parent.attempt and repeated == parent.attempt["calls"])
        return Place(parent.thread_id, parent, int(is_repeated))
    if request.name and not (thread_id := exchanges.named_thread(connection, owner, request.name)):
        if request.name.startswith("thr_"):
            hint = "Name one of this app's threads, or give a name of your own to begin one."
            raise errors.refusal(404, "not_found", f"There is no thread {request.name!r}.", hint)
        return Place()
    if match := Matcher(connection, owner, history, thread_id, request.setup, busy).find():
        last = exchanges.newest(connection, owner, thread_id=thread_id) if thread_id else None
        return Place(match.parent.thread_id, *match, sends_only_new=_sent_only_new(last))
    if thread_id and (request.conversation or not history.replies):
        last = exchanges.newest(connection, owner, thread_id=thread_id)
        if not (last and _starts_over(request, last)):
            return Place(thread_id, last, at_end=True)
    return Place(thread_id)


def _starts_over(request: ChatRequest, last: Exchange) -> bool:
    """Whether messages with no reply among them are a named thread's whole history.

    They are if its client resends, or if they are the thread's only request and more, as when its
    reply was not waited for.
    """
    history = request.history
    if request.conversation:
        return False
    if last.attempt and last.attempt.get("resends"):  # What follows Codex's summary goes on.
        return not any(IN_HISTORY in each for each in history.messages)
    spoken = "".join(history.digests[i] for i in history.spoken(range(len(history.messages))))
    asked = last.digests[:-DIGEST_CHARS]
    return last.parent_id is None and spoken != asked and spoken.startswith(asked)


def _sent_only_new(last: Exchange | None) -> bool:
    return bool(last and last.parent_id and last.attempt and not last.attempt.get("resends"))


def _is_said_again(request: ChatRequest, last: Exchange) -> bool:
    """Whether new input for a named thread repeats its last request, and not just its words."""
    is_first_again = not request.conversation and last.parent_id is None
    is_again = request.is_retry or request.ends_with_result or is_first_again
    return last.asked == request.asked and (is_again or _went_unanswered(last))


def _went_unanswered(exchange: Exchange) -> bool:
    return bool(exchange.attempt and exchange.attempt["outcome"] != "answered")
