"""Lets a client resend a request without doing its work twice."""

from typing import Any

import anyio

from sessiond.core import jsontext
from sessiond.protocol import params
from sessiond.protocol.results import Result
from sessiond.runtime.change import Change
from sessiond.runtime.live import LiveThread
from sessiond.store import turns

Keyed = params.TurnStart | params.TurnRegenerate | params.ThreadAppend


class Idempotency:
    """Does nothing for a request with no key."""

    def __init__(self, live: LiveThread, request: Keyed) -> None:
        self._live = live
        self._request = request
        self._key = request.idempotency_key
        self._fingerprint = ""

    async def earlier_result(self) -> dict[str, Any] | None:
        if self._key is None:
            return None
        self._fingerprint = await anyio.to_thread.run_sync(self._content)
        database, thread_pk = self._live.services.database, self._live.thread.pk
        return await database.read(turns.earlier_result, thread_pk, self._key, self._fingerprint)

    def remember(self, change: Change, result: Result) -> None:
        if self._key is not None:
            row = (self._key, self._fingerprint, result.model_dump())
            change.also(turns.remember_key, change.thread.pk, *row)

    def _content(self) -> str:
        # Without defaults, so that a field added by a later release changes no fingerprint.
        given = self._request.model_dump(mode="json", exclude={"on_busy"}, exclude_defaults=True)
        return jsontext.fingerprint([isinstance(self._request, params.TurnEdit), given])
