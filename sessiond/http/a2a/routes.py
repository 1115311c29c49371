"""A2A's paths. The SDK reads and answers each request, once it has passed the listener's limits."""

import logging
from functools import partial
from typing import Any

from a2a.server.context import ServerCallContext
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes.common import DefaultServerCallContextBuilder
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from sessiond.core.exchanges import Owner
from sessiond.core.jsontext import Json
from sessiond.core.suggestions import did_you_mean
from sessiond.http import caller, errors
from sessiond.http.a2a.card import card_of
from sessiond.http.a2a.contexts import Visit
from sessiond.http.a2a.handler import VISIT, Handler
from sessiond.http.bodies import BodyReader
from sessiond.http.delivery import json_response, wait_for_disconnect
from sessiond.http.guard import owner_of
from sessiond.runtime.tasks import first_of
from sessiond.server.methods import Daemon

_MOST_VALUES = 10_000
"""The SDK converts a request's values one by one, on the event loop."""

_QUOTING_LOGGERS = (
    "a2a.server.routes.jsonrpc_dispatcher",
    "a2a.compat.v0_3.jsonrpc_adapter",
    "a2a.utils.version_validator",
)
"""Their lines quote what clients send. The handler logs faults."""


def routes(daemon: Daemon, bodies: BodyReader) -> list[Route]:
    for name in _QUOTING_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    api = _A2a(daemon, bodies)
    return [
        Route(AGENT_CARD_WELL_KNOWN_PATH, api.get_card),
        Route("/a2a/{agent:path}" + AGENT_CARD_WELL_KNOWN_PATH, api.get_card),
        Route("/a2a/{agent:path}", api.dispatch, methods=["POST"]),
    ]


class _ReadRequest(Request):
    """A request whose body has been read already."""

    def __init__(self, scope: Scope, body: Json, visit: Visit) -> None:
        super().__init__(scope)
        self.visit = visit
        self._parsed = body

    async def json(self) -> Any:
        return self._parsed


class _ContextBuilder(DefaultServerCallContextBuilder):
    """Passes a request's `Visit` through the SDK to the handler."""

    def build(self, request: Request) -> ServerCallContext:
        assert isinstance(request, _ReadRequest)
        context = super().build(request)
        context.state[VISIT] = request.visit
        return context


class _A2a:
    """Serves each agent's card, and its JSON-RPC endpoint."""

    def __init__(self, daemon: Daemon, bodies: BodyReader) -> None:
        self._daemon = daemon
        self._bodies = bodies
        self._sdk = JsonRpcDispatcher(Handler(), _ContextBuilder(), enable_v0_3_compat=True)

    async def get_card(self, http: Request) -> Response:
        owner, name = self._addressed(http)
        async with caller.connected(self._daemon) as call:
            agents = (await call("agent/list", app=owner.app))["agents"]
        described = {each["name"]: each["definition"].get("description") for each in agents}
        card = card_of(name, described.get(name), str(http.base_url))
        return json_response(agent_card_to_dict(card))

    async def dispatch(self, http: Request) -> ASGIApp:
        """Return the response at once. It reads the request as it runs, and holds it meanwhile."""

        async def respond(scope: Scope, receive: Receive, send: Send) -> None:
            async with (
                self._bodies.holding(owner, http, _limit_values) as body,
                caller.connected(self._daemon) as call,
            ):
                request = _ReadRequest(scope, body, Visit(call, owner, agent))
                if response := await self._answer_unless_gone(request, receive):
                    await response(scope, receive, send)

        owner, agent = self._addressed(http)
        return respond

    async def _answer_unless_gone(self, request: Request, receive: Receive) -> Response | None:
        """Stop waiting for a task if its client leaves. The task itself goes on."""
        response = None

        async def answer() -> None:
            nonlocal response
            response = await self._sdk.handle_requests(request)

        await first_of(partial(wait_for_disconnect, receive), answer)
        return response

    def _addressed(self, http: Request) -> tuple[Owner, str]:
        """Return who is calling, and which agent."""
        owner, name = owner_of(http), http.path_params.get("agent", "default")
        names = self._daemon.host.config.agents.names(owner.app)
        if name not in names:
            hint = (
                f"{did_you_mean(name, names, str)}Use /a2a/default, or see `sessiond agent list`."
            )
            raise errors.refusal(404, "not_found", f"There is no agent {name[:80]!r}.", hint)
        return owner, name


def _limit_values(body: Json) -> Json:
    left: list[Any] = [body]
    for _ in range(_MOST_VALUES):
        if isinstance(value := left.pop(), dict | list):
            left += value.values() if isinstance(value, dict) else value
        if not left:
            return body
    problem = f"An A2A request may hold at most {_MOST_VALUES:,} JSON values."
    raise errors.refusal(413, "request_too_large", problem, "Send large data as a file or as text.")
