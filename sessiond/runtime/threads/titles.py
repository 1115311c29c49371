"""Gives titles to the threads that ask for one, in the background."""

import logging
from contextlib import suppress
from functools import partial

import anyio

from sessiond.core import workers
from sessiond.core.errors import NotFound, SessiondError, loggable
from sessiond.core.threads import Thread
from sessiond.prompt import titles
from sessiond.protocol.events import TurnFinished
from sessiond.runtime.config import Config
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.tasks import Tasks
from sessiond.runtime.usage.spending import UsageMeter
from sessiond.store.database import Database
from sessiond.store.queries import messages

log = logging.getLogger(__name__)

_OPENING_MESSAGES = 8
_AT_ONCE = 4


class ThreadTitler:
    """Asks the summarizer's model for a title. A call that fails is made again after a turn."""

    def __init__(
        self,
        cache: ThreadCache,
        meter: UsageMeter,
        *,
        config: Config,
        database: Database,
        tasks: Tasks,
    ) -> None:
        self._under_way: set[str] = set()
        self._slots = anyio.Semaphore(_AT_ONCE)
        self._cache = cache
        self._meter = meter
        self._config = config
        self._database = database
        self._tasks = tasks

    def observe(self, thread: Thread, change: Change) -> None:
        if not _wants_one(thread) or thread.id in self._under_way:
            return
        ended = (each.status for each in change.events if isinstance(each, TurnFinished))
        if "completed" in ended or change.values.keys() & {"auto_title", "title"}:
            self._under_way.add(thread.id)
            self._tasks.spawn("title", partial(self._run, thread.id))

    async def _run(self, thread_id: str) -> None:
        try:
            with suppress(NotFound):
                async with self._cache.open(thread_id) as live, self._slots:
                    await self._title(live)
        except SessiondError as error:
            log.warning("[title] none thread=%s: %s", thread_id, loggable(error))
        finally:
            self._under_way.discard(thread_id)

    async def _title(self, live: LiveThread) -> None:
        head, redactions = live.head, live.redactions
        depths = range(live.thread.length)[:_OPENING_MESSAGES]
        opening = head.readable(await self._database.read(messages.read, head.branch, [depths]))
        if not (question := await workers.run(titles.question, opening)):
            return
        agent = self._config.agent(live.thread)
        reply = await self._meter.ask_briefly(live.thread, agent, question, "title")
        title = await workers.run(titles.title, reply, opening)
        async with self._cache.serialized(live.id) as now:
            if now is live and _wants_one(live.thread) and live.redactions == redactions:
                change = live.change()
                change.set(title=title)
                await live.commit(change)


def _wants_one(thread: Thread) -> bool:
    return thread.auto_title and not thread.title
