"""A memory backend that misbehaves on demand, and counts its reads."""

from collections import Counter
from typing import ClassVar

import anyio

NAME = "tests.support.backends:Moody"


class Moody:
    mood: ClassVar[dict] = {}
    reads: ClassVar[Counter] = Counter()

    def __init__(self, inner):
        self._inner = inner
        self.mood.clear()
        self.reads.clear()

    def __getattr__(self, name):
        return getattr(self._inner, name)

    async def top(self, *args):
        return await self._read("top", args)

    async def recall(self, *args):
        return await self._read("recall", args)

    async def _read(self, name, args):
        self.reads[name] += 1
        if self.mood.get(name) == "fail":
            raise RuntimeError("the backend is down")
        found = await getattr(self._inner, name)(*args)
        with anyio.CancelScope(shield=True):  # As stubborn as a backend can be.
            while self.mood.get(name) == "hang":
                await anyio.sleep(0.01)
        return found
