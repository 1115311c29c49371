"""A model of what input costs under a prefix cache, in units of one uncached token.

A read costs 0.1 and a write 1.25. The cache lives five minutes, and a long pause, which empties
it, comes every 20 model calls. The summarizer has no cache, costs a fifth per input token, and five
times that per output token. Requests are the daemon's own; only the prices are modelled.
"""

import json
from functools import cache

from sessiond.config.settings import ContextSettings
from tests.support.waiting import eventually

READ, WRITE = 0.1, 1.25
SUMMARIZER_INPUT, SUMMARIZER_OUTPUT = 0.2, 1.0
CALLS_BETWEEN_PAUSES = 20
PAUSE_S = 3600
KEEP = ContextSettings().keep_recent_tokens


class Bill:
    def __init__(self, count):
        self.total = 0.0
        self._count = cache(count)
        self._cached = []

    def _pieces(self, request):
        return [
            json.dumps(piece, ensure_ascii=False)
            for piece in (request.get("tools", ""), *request["messages"])
        ]

    def call(self, request):
        pieces, price = self._pieces(request), READ
        for index, piece in enumerate(pieces):
            if self._cached[index : index + 1] != [piece]:
                price = WRITE
            self.total += price * self._count(piece)
        self._cached = pieces

    def summary(self, request, text):
        self.total += SUMMARIZER_INPUT * sum(map(self._count, self._pieces(request)))
        self.total += SUMMARIZER_OUTPUT * self._count(text)

    def pause(self):
        self._cached = []


def replay(daemon, provider, thread, transcript, bill, compact_at=None):
    """Append the transcript, and bill the request that would have produced each reply."""
    thread.turn("Hello")  # A thread that has had no turn is never compacted unasked.
    provider.log.clear()
    calls, waiting = 0, []
    keep = daemon.config["context"].get("keep_recent_tokens", KEEP)
    for message in transcript:
        if message["role"] == "assistant":
            thread.append(waiting)
            waiting = []
            if calls and calls % CALLS_BETWEEN_PAUSES == 0:
                _let_idle(daemon, thread)
                bill.pause()
            if compact_at:  # As inside a turn, results that the model has not seen are kept.
                unseen = _last_group_tokens(thread)
                thread.compact(min_tokens=compact_at, keep_recent_tokens=max(keep, unseen))
            bill.call(thread.request())
            calls += 1
        waiting.append(message)
    for request in provider.requests("small"):
        bill.summary(request, provider.defaults["small"])
    thread("thread/delete")


def _last_group_tokens(thread):
    tokens = 0
    for message in thread("thread/read", order="newest", limit=100)["messages"]:
        tokens += message["tokens"]
        if message["role"] != "tool":
            break
    return tokens


def _let_idle(daemon, thread):
    daemon.clock.skip(PAUSE_S)

    def settled():
        status = thread.rpc("daemon/status")
        return not status["idle_jobs_waiting"] and not status["idle_jobs_running"]

    eventually(settled)
