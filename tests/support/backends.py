"""A memory backend that misbehaves on demand, and counts its reads."""

import time
from collections import Counter
from typing import ClassVar

import anyio

from examples.dict_backend import DictBackend

NAME = "tests.support.backends:Moody"


class Moody(DictBackend):
    """`mood` maps "top" and "search" to "fail", "hang" or "block"."""

    mood: ClassVar[dict] = {}
    reads: ClassVar[Counter] = Counter()

    def __init__(self, **mood):
        super().__init__()
        self.mood.clear()
        self.mood.update(mood)
        self.reads.clear()

    async def top(self, *args):
        await self._misbehave("top")
        return await super().top(*args)

    async def search(self, *args):
        await self._misbehave("search")
        return await super().search(*args)

    async def _misbehave(self, name):
        self.reads[name] += 1
        if self.mood.get(name) == "fail":
            raise RuntimeError("the backend is down")
        while self.mood.get(name) == "block":
            time.sleep(0.01)
        while self.mood.get(name) == "hang":
            await anyio.sleep(0.01)
