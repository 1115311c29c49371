"""The table of RPC methods, and the check of a request's parameters."""

import typing
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from sessiond.config.models import nearest
from sessiond.core.errors import InvalidParams, MethodNotFound
from sessiond.protocol.params import Params
from sessiond.protocol.results import Result
from sessiond.runtime.host import Host
from sessiond.server.subscriptions import Subscription, Subscriptions

_P = TypeVar("_P", bound=Params)


@dataclass
class Daemon:
    """What the handlers share."""

    host: Host
    methods: "Methods"
    data_folder: Path
    stop: Callable[[], None]
    connections: int = 0
    subscription: Callable[..., Subscription] = Subscription


@dataclass(frozen=True)
class Peer:
    """A handler's first argument: the daemon, as one connection sees it."""

    daemon: Daemon
    subscriptions: Subscriptions

    @property
    def host(self) -> Host:
        return self.daemon.host

    def page_size(self, asked: int) -> int:
        return min(asked, self.host.services.settings.limits.max_page_size)


Handler = Callable[[Peer, _P], Awaitable[Result | None]]


class Method(NamedTuple):
    params: type[Params]
    handler: Handler[Any]
    raises: Sequence[str] = ()
    """Kinds of error, beyond those that any request can meet."""
    repeatable: bool = False
    """Whether a client may resend it when the answer is lost, with no idempotency key."""


class Methods(dict[str, Method]):
    def add(
        self, name: str, *, raises: Sequence[str] = (), repeatable: bool = False
    ) -> Callable[[Handler[_P]], Handler[_P]]:
        """Register a handler. Its parameters are read from the type of `request`.

        Its docstring is the method's public description: run `make generate` after a change.
        """

        def register(handler: Handler[_P]) -> Handler[_P]:
            self[name] = Method(
                typing.get_type_hints(handler)["request"], handler, raises, repeatable
            )
            return handler

        return register

    def bind(self, name: str, given: Any) -> tuple[Handler[Any], Params]:
        if name not in self:
            hint = f"Did you mean {nearest(name, self)}? `initialize` lists the methods."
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
    hint = f"{name} takes: {', '.join(model.model_fields) or 'no parameters'}."
    if unknown and model.model_fields:
        hint = f"Did you mean `{nearest(where, model.model_fields)}`? {hint}"
    said = "no such parameter" if unknown else problem["msg"].removeprefix("Value error, ")
    return InvalidParams(f"`{where}`: {said}.", hint)
