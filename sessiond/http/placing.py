"""Decides where a request belongs: its thread, what of it is new, and whether it came before."""

from collections.abc import Collection
from typing import NamedTuple

from sessiond.core.exchanges import Exchange, Owner
from sessiond.http import errors
from sessiond.http.matching import Matcher
from sessiond.http.request import ChatRequest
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


def find(
    connection: Connection, owner: Owner, request: ChatRequest, busy: Collection[str], now: int
) -> Place:
    """Place a request by the ids that it gives or, failing those, by its history."""

    def newest(**equal: object) -> Exchange | None:
        return exchanges.newest(connection, owner, **equal)

    def again(earlier: Exchange) -> Place:
        parent = newest(id=earlier.parent_id) if earlier.parent_id else None
        return Place(earlier.thread_id, parent, request.history.unanswered, earlier=earlier)

    if request.key and (earlier := newest(key=request.key)):
        assert earlier.attempt
        if (earlier.asked, earlier.attempt["setup"]) != (request.asked, request.setup):
            problem = "That Idempotency-Key came with another request."
            raise errors.refusal(409, "idempotency_key_reused", problem, "Use a new key.")
        return again(earlier)
    place = _by_history(connection, owner, request, busy)
    if place.thread_id:
        earlier = newest(asked=request.asked, thread_id=place.thread_id)
        return again(earlier) if earlier and _is_repeated(request, place, earlier) else place
    # Nothing tells this from another chat that opens alike, so it takes no reply that one has had.
    earlier = newest(asked=request.asked) if request.is_retry else None
    if earlier and _went_unanswered(earlier) and now - earlier.created_at < _RETRY_WINDOW_MS:
        return again(earlier)
    return place


def _by_history(
    connection: Connection, owner: Owner, request: ChatRequest, busy: Collection[str]
) -> Place:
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
        return Place(match.parent.thread_id, *match)
    if thread_id and (request.conversation or not history.replies):
        last = exchanges.newest(connection, owner, thread_id=thread_id)
        return Place(thread_id, last, at_end=True)
    return Place(thread_id)


def _is_repeated(request: ChatRequest, place: Place, earlier: Exchange) -> bool:
    """Whether a request is an earlier one again, and not the same words said once more."""
    if not place.at_end:
        return earlier != place.parent
    if earlier != place.parent:
        return False
    is_first_again = not request.conversation and earlier.parent_id is None
    return (
        request.is_retry or request.ends_with_result or is_first_again or _went_unanswered(earlier)
    )


def _went_unanswered(exchange: Exchange) -> bool:
    return bool(exchange.attempt and exchange.attempt["outcome"] != "answered")
