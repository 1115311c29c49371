"""The table of RPC methods, and the check of a request's parameters."""

import typing
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple, TypedDict, TypeVar, Unpack

from pydantic import ValidationError

from sessiond.core.errors import InvalidParams, MethodNotFound
from sessiond.core.suggestions import did_you_mean
from sessiond.protocol.options import Options
from sessiond.protocol.paging import PageSize
from sessiond.protocol.params import Params
from sessiond.protocol.results import Result
from sessiond.runtime.event_bus import Topic
from sessiond.runtime.host import Host
from sessiond.server.outbox import Outbox
from sessiond.server.subscriptions import Subscription, Subscriptions

_P = TypeVar("_P", bound=Params)


@dataclass
class Daemon:
    """What the listener and its connections share."""

    current_host: Callable[[], Host]
    """Gives the runtime. A member of a cluster builds a new one for each lease."""
    methods: "Methods"
    stop: Callable[[], None]
    new_subscription: Callable[[Outbox, Topic, int | None], Subscription]
    connections: int = 0
    listen: Callable[[], Awaitable[str]] | None = None
    """Opens the HTTP listener if need be, and returns its URL. A read-only host has none."""
    http_url: str | None = None

    @classmethod
    def alone(cls, host: Host, methods: "Methods", stop: Callable[[], None]) -> "Daemon":
        """Make one that has its database to itself, and so one runtime for all its life."""
        subscribe = partial(Subscription, host.config, host.database, host.event_bus)
        return cls(lambda: host, methods, stop, subscribe)

    @property
    def host(self) -> Host:
        return self.current_host()


@dataclass(frozen=True)
class Peer:
    """A handler's first argument: the daemon, as one connection sees it."""

    daemon: Daemon
    subscriptions: Subscriptions

    @property
    def host(self) -> Host:
        return self.daemon.host

    def page_size(self, asked: int) -> int:
        """Limit a requested page size to `max_page_size`."""
        return min(asked, self.host.config.settings.limits.max_page_size)

    def page(self, asked: int) -> PageSize:
        """Do the same, for items that may be large."""
        return PageSize(self.page_size(asked), self.host.config.settings.limits.max_page_bytes)


Handler = Callable[[Peer, _P], Awaitable[Result | None]]
Undo = Callable[[Peer, Any, dict[str, Any]], Coroutine[None, None, None]]


class Route(Enum):
    """Which daemon of a cluster serves a method. `cluster/routing.py` acts on it."""

    OWNER = auto()
    """The one that owns the thread, turn or call that it names. If it names none, this one."""
    BRING_THREAD = auto()
    """The owner, but a thread at rest first moves here, so the load follows the clients."""
    HERE = auto()
    """This one: it names a thread, but needs nothing of it that is in memory."""
    EVERY_DAEMON = auto()
    """All of them. Its result is one list, and theirs are joined."""
    SUBSCRIPTION = auto()
    """The owner says where the thread's events have got to, and this one sends them."""
    NO_DATABASE = auto()
    """This one, even while it cannot reach the database."""


class Method(NamedTuple):
    """An RPC method, with all that the cluster, the schema and the clients know of it."""

    params: type[Params]
    handler: Handler[Any]
    raises: Sequence[str] = ()
    """Kinds of error, beyond those that any request can meet."""
    repeatable: bool = False
    """A client may resend it when the answer is lost, with no idempotency key."""
    refuses_repeat: bool = False
    """A second one is refused and changes nothing, so resending beats waiting for a timeout."""
    long_wait: bool = False
    """It waits for a turn or a model, so a client should give it no time limit."""
    urgent: bool = False
    """Other requests may be waiting for it, so it goes ahead of them."""
    query: bool = False
    """It changes nothing, and its answer may be large. `admission.py` paces it."""
    undo: Undo | None = None
    """Called with its parameters and result, if the client closed without reading the answer."""
    read_only: bool = False
    """The CLI may call it on a stopped daemon's data."""
    route: Route = Route.OWNER


class _Traits(TypedDict, total=False):
    """The fields of `Method` that a handler may declare."""

    raises: Sequence[str]
    repeatable: bool
    refuses_repeat: bool
    long_wait: bool
    urgent: bool
    query: bool
    undo: Undo
    read_only: bool
    route: Route


class Methods(dict[str, Method]):
    """The RPC methods, by name."""

    def add(self, name: str, **traits: Unpack[_Traits]) -> Callable[[Handler[_P]], Handler[_P]]:
        """Register a handler. Its parameters are read from the type of `request`.

        Its docstring is the method's public description: run `make generate` after a change.
        """

        def register(handler: Handler[_P]) -> Handler[_P]:
            self[name] = Method(typing.get_type_hints(handler)["request"], handler, **traits)
            return handler

        return register

    def bind(self, name: str, given: Any) -> tuple[Handler[Any], Params]:
        """Find a request's handler, and check its parameters."""
        if name not in self:
            hint = f"{did_you_mean(name, self, str)}`initialize` lists the methods."
            raise MethodNotFound(f"There is no method {name[:80]!r}.", hint)
        model, handler = self[name].params, self[name].handler
        if not isinstance(given, dict):
            raise InvalidParams("Parameters go by name.", "Send `params` as a JSON object.")
        try:
            return handler, model.model_validate(given)
        except ValidationError as error:
            raise _explained(name, model, error) from None


def _explained(name: str, model: type[Params], error: ValidationError) -> InvalidParams:
    problems = error.errors(include_url=False, include_input=False)
    unknown = [problem for problem in problems if problem["type"] == "extra_forbidden"]
    # Of a union's members, the one that got furthest is the one that was meant.
    problem = unknown[0] if unknown else max(problems[:4], key=lambda p: len(p["loc"]))
    steps = [str(step)[:80] for step in problem["loc"]]
    where = ".".join(step for step in steps if "[" not in step and step != "str") or "params"
    taker, fields = name, list(model.model_fields)
    if where.startswith("options."):
        taker, fields = "`options`", list(Options.model_fields)
    hint = f"{taker} takes: {', '.join(fields) or 'no parameters'}."
    if unknown:
        hint = did_you_mean(steps[-1], fields, "`{}`".format) + hint
    said = "no such parameter" if unknown else problem["msg"].removeprefix("Value error, ")
    return InvalidParams(f"`{where}`: {said}.", hint)
