"""Lets a client resend a request without doing its work twice."""

from typing import Any

from sessiond.core import jsontext, workers
from sessiond.protocol import params
from sessiond.protocol.results import Result
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.store.database import Database
from sessiond.store.queries import turns

Keyed = params.TurnStart | params.TurnRegenerate | params.ThreadAppend


_INLINE_CHARS = 20_000


class Idempotency:
    """Stores and finds a request's result by its idempotency key. With no key it does nothing."""

    def __init__(
        self, database: Database, live: LiveThread, key: str | None, fingerprint: str
    ) -> None:
        self._database = database
        self._live = live
        self._key = key
        self._fingerprint = fingerprint

    @classmethod
    async def of(cls, database: Database, live: LiveThread, request: Keyed) -> "Idempotency":
        if (key := request.idempotency_key) is None:
            return cls(database, live, None, "")
        text = vars(request).get("text")
        if text and len(text) < _INLINE_CHARS and not vars(request)["context"]:
            return cls(database, live, key, _content(request))
        return cls(database, live, key, await workers.run(_content, request))

    async def earlier_result(self) -> dict[str, Any] | None:
        """Return the result of an earlier request with this key, if there was one."""
        if self._key is None:
            return None
        return await self._database.read(
            turns.earlier_result, self._live.thread.pk, self._key, self._fingerprint
        )

    def remember(self, change: Change, result: Result) -> None:
        """Add the key and its result to `change`. The commit fails if the key is known."""
        if self._key is not None:
            row = (self._key, self._fingerprint, result.model_dump())
            change.also(turns.remember_key, change.thread.pk, *row)


def _content(request: Keyed) -> str:
    # Without defaults, so that a field added by a later release changes no fingerprint.
    given = request.model_dump(mode="json", exclude={"on_busy"}, exclude_defaults=True)
    is_variant = isinstance(request, params.TurnEdit | params.TurnContinue)
    return jsontext.fingerprint([is_variant, given])
