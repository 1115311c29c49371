"""The blocking client: the async one, run on an event loop in a thread of its own."""

import asyncio
import os
import threading
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

from sessiond.client.aio import RECONNECT_S, AsyncClient, Attachments
from sessiond.client.link import closed
from sessiond.client.thread import AsyncThread
from sessiond.core.errors import InvalidParams, Unavailable
from sessiond.platform import processes
from sessiond.protocol.events import Event

_P = ParamSpec("_P")
_T = TypeVar("_T")


class _Loop:
    """An event loop in a thread of its own.

    It runs from its first job until `stop`, or until the client is dropped or the program ends.
    """

    def __init__(self) -> None:
        self.stops = 0
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None
        self._changing = threading.RLock()  # The collector may close a stream while it is held.

    @property
    def is_running(self) -> bool:
        return self._loop is not None

    def run(self, job: Callable[[], Awaitable[_T]], stops: int | None = None) -> _T:
        """Run a job on the loop, and wait for its result.

        `stops` is `self.stops` from when the work began, if a later stop is to end it.
        """
        if threading.current_thread() is self._thread:
            raise InvalidParams(
                "An async tool called the blocking client that runs it, which would wait for ever.",
                "Make the tool a plain `def`, or use AsyncClient.",
            )
        future = self.spawn(job, stops)
        try:
            return future.result()
        except CancelledError:
            raise closed() from None
        finally:
            future.cancel()  # After Ctrl-C, the job must not carry on alone.

    def spawn(self, job: Callable[[], Awaitable[_T]], stops: int | None) -> Future[_T]:
        async def awaited() -> _T:
            return await job()

        with self._changing:  # A job that was queued behind a stop would never end.
            if stops not in (None, self.stops):
                raise closed()
            self._loop = self._loop or self._start()
            return asyncio.run_coroutine_threadsafe(awaited(), self._loop)

    def stop(self) -> None:
        with self._changing:
            self._loop = None
            self.stops += 1
            self._stop()

    def _start(self) -> asyncio.AbstractEventLoop:
        loop = processes.new_loop_for_thread()

        def serve() -> None:
            with asyncio.Runner(loop_factory=lambda: loop):  # Ends its tasks, then closes it.
                loop.run_forever()

        self._thread = threading.Thread(target=serve, name="sessiond client", daemon=True)
        self._thread.start()
        self._stop = weakref.finalize(self, loop.call_soon_threadsafe, loop.stop)
        self._stop.atexit = False
        return loop


class _Blocking:
    """The base of the blocking wrappers: an async object, and the loop that it runs on."""

    _loop: _Loop
    _inner: Any


def _blocking(
    method: Callable[Concatenate[Any, _P], Awaitable[_T]],
) -> Callable[Concatenate[_Blocking, _P], _T]:
    @wraps(method)
    def call(self: _Blocking, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return self._loop.run(partial(method, self._inner, *args, **kwargs))

    return call


def _blocking_thread(
    method: Callable[Concatenate[Any, _P], Awaitable[AsyncThread]],
) -> "Callable[Concatenate[_Blocking, _P], Thread]":
    @wraps(method)
    def call(self: _Blocking, /, *args: _P.args, **kwargs: _P.kwargs) -> "Thread":
        return Thread(self._loop, _blocking(method)(self, *args, **kwargs))

    return call


def _streaming(
    method: Callable[Concatenate[Any, _P], AsyncGenerator[Event, None]], *, eager: bool
) -> Callable[Concatenate[_Blocking, _P], Iterator[Event]]:
    """Turn an async generator method into a blocking one.

    An eager stream begins when it is called, and not only once it is iterated.
    """

    @wraps(method)
    def call(self: _Blocking, /, *args: _P.args, **kwargs: _P.kwargs) -> Iterator[Event]:
        stream = _pull(self._loop, method(self._inner, *args, **kwargs), eager)
        next(stream)
        return cast(Iterator[Event], stream)

    return call


def _pull(
    loop: _Loop, source: AsyncGenerator[Event, None], eager: bool
) -> Generator[Event | None, None, None]:
    """Yields None once, when it is ready, and then the events."""

    async def fetch() -> Event | None:
        return await anext(source, None)

    stops = loop.stops
    try:
        first = loop.run(fetch, stops) if eager else None
        yield None
        if first:
            yield first
        while event := loop.run(fetch, stops):
            yield event
    except GeneratorExit:
        with suppress(Unavailable):  # The loop has closed it in stopping.
            if loop.is_running:
                loop.spawn(source.aclose, stops)
        raise


class Client(_Blocking):
    """The blocking client. It has the methods of `AsyncClient`, and threads may share it."""

    _inner: AsyncClient

    def __init__(
        self,
        socket: str | os.PathLike[str] | None = None,
        *,
        start: bool = False,
        reconnect_s: float = RECONNECT_S,
        attachments: Attachments = "inline",
    ) -> None:
        self._loop = _Loop()
        self._inner = AsyncClient(
            socket, start=start, reconnect_s=reconnect_s, attachments=attachments
        )

    def __enter__(self) -> Self:
        try:
            self._loop.run(self._inner.__aenter__)
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        stops = self._loop.stops
        if self._loop.is_running:
            try:
                self._loop.run(self._inner.close, stops)
            except Unavailable:
                if self._loop.stops == stops:  # Otherwise another thread has just closed it.
                    raise
            else:
                self._loop.stop()

    def thread(self, thread_id: str) -> "Thread":
        return Thread(self._loop, self._inner.thread(thread_id))

    call = _blocking(AsyncClient.call)
    status = _blocking(AsyncClient.status)
    create_thread = _blocking_thread(AsyncClient.create_thread)
    list_threads = _blocking(AsyncClient.list_threads)
    watch_threads = _streaming(AsyncClient.watch_threads, eager=False)
    compact_thread = _blocking(AsyncClient.compact_thread)
    wait_turn = _blocking(AsyncClient.wait_turn)
    cancel_turn = _blocking(AsyncClient.cancel_turn)
    claim_tool = _blocking(AsyncClient.claim_tool)
    respond_tool = _blocking(AsyncClient.respond_tool)
    report_progress = _blocking(AsyncClient.report_progress)
    read_attachment = _blocking(AsyncClient.read_attachment)
    respond_approval = _blocking(AsyncClient.respond_approval)
    list_approvals = _blocking(AsyncClient.list_approvals)
    define_agent = _blocking(AsyncClient.define_agent)
    delete_agent = _blocking(AsyncClient.delete_agent)
    list_agents = _blocking(AsyncClient.list_agents)
    agent_prompt = _blocking(AsyncClient.agent_prompt)
    lint_agent = _blocking(AsyncClient.lint_agent)
    list_mcp_servers = _blocking(AsyncClient.list_mcp_servers)
    list_models = _blocking(AsyncClient.list_models)
    complete = _blocking(AsyncClient.complete)
    decide = _blocking(AsyncClient.decide)
    check_rail = _blocking(AsyncClient.check_rail)
    reload = _blocking(AsyncClient.reload)
    restart_daemon = _blocking(AsyncClient.restart_daemon)
    list_providers = _blocking(AsyncClient.list_providers)
    set_key = _blocking(AsyncClient.set_key)
    remove_key = _blocking(AsyncClient.remove_key)
    create_token = _blocking(AsyncClient.create_token)
    list_tokens = _blocking(AsyncClient.list_tokens)
    revoke_token = _blocking(AsyncClient.revoke_token)
    listen = _blocking(AsyncClient.listen)
    delete_identity = _blocking(AsyncClient.delete_identity)
    usage = _blocking(AsyncClient.usage)
    model_calls = _blocking(AsyncClient.model_calls)
    add_memory = _blocking(AsyncClient.add_memory)
    list_memories = _blocking(AsyncClient.list_memories)
    search_memories = _blocking(AsyncClient.search_memories)
    edit_memory = _blocking(AsyncClient.edit_memory)
    supersede_memory = _blocking(AsyncClient.supersede_memory)
    pin_memory = _blocking(AsyncClient.pin_memory)
    review_memory = _blocking(AsyncClient.review_memory)
    explain_memory = _blocking(AsyncClient.explain_memory)
    export_memories = _blocking(AsyncClient.export_memories)
    import_memories = _blocking(AsyncClient.import_memories)
    forget_memory = _blocking(AsyncClient.forget_memory)
    recall = _blocking(AsyncClient.recall)
    search_history = _blocking(AsyncClient.search_history)


class Thread(_Blocking):
    """A handle on a thread. Its methods are those of `AsyncThread`."""

    def __init__(self, loop: _Loop, inner: AsyncThread) -> None:
        self.id = inner.id
        self._loop = loop
        self._inner = inner

    send = _streaming(AsyncThread.send, eager=True)
    edit = _streaming(AsyncThread.edit, eager=True)
    regenerate = _streaming(AsyncThread.regenerate, eager=True)
    watch = _streaming(AsyncThread.watch, eager=False)
    start = _blocking(AsyncThread.start)
    ask = _blocking(AsyncThread.ask)
    get = _blocking(AsyncThread.get)
    update = _blocking(AsyncThread.update)
    delete = _blocking(AsyncThread.delete)
    append = _blocking(AsyncThread.append)
    read = _blocking(AsyncThread.read)
    message = _blocking(AsyncThread.message)
    switch = _blocking(AsyncThread.switch)
    generations = _blocking(AsyncThread.generations)
    turns = _blocking(AsyncThread.turns)
    captures = _blocking(AsyncThread.captures)
    extract_memories = _blocking(AsyncThread.extract_memories)
    context = _blocking(AsyncThread.context)
    search_tools = _blocking(AsyncThread.search_tools)
    revoke_approval = _blocking(AsyncThread.revoke_approval)
    uncompact = _blocking(AsyncThread.uncompact)
    rewind = _blocking(AsyncThread.rewind)
    repair = _blocking(AsyncThread.repair)
    redact = _blocking(AsyncThread.redact)
    release = _blocking(AsyncThread.release)
    pin = _blocking(AsyncThread.pin)
    fork = _blocking_thread(AsyncThread.fork)
