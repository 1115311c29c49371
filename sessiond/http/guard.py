"""Lets a request in only with a token, and only from a host and an origin that are allowed."""

from contextlib import suppress

import anyio
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from sessiond.config.addresses import host_and_port, is_loopback
from sessiond.core.errors import SessiondError, sole
from sessiond.core.exchanges import Owner
from sessiond.http import errors
from sessiond.http.delivery import THREAD_HEADER
from sessiond.server.methods import Daemon
from sessiond.store.queries import tokens

_AS_SUBPROTOCOL = "bearer."
"""A browser can put no header on a WebSocket, so it offers its token as a subprotocol."""


def owner_of(http: Request) -> Owner:
    """Return the app and the identity of the token that let a request in."""
    return Owner(http.scope["token"].app, http.scope["token"].identity)


class Guard:
    """Wraps the routes. It puts the request's `Token` in the scope, and answers their errors."""

    def __init__(self, daemon: Daemon, routes: ASGIApp) -> None:
        self._daemon = daemon
        self._routes = routes
        self._requests: set[anyio.CancelScope] = set()
        self._with_cors = CORSMiddleware(
            self._serve,
            allow_origin_regex=".*",  # A foreign one has been refused by then.
            allow_methods=["*"],
            allow_headers=["*"],
            allow_private_network=True,
            expose_headers=[THREAD_HEADER, errors.RETRY_HEADER],
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with anyio.CancelScope() as request:
            self._requests.add(request)
            try:
                refusal = self._refusal(Headers(scope=scope))
                app = errors.response(refusal) if refusal else self._with_cors
                await app(scope, receive, send)
            finally:
                self._requests.remove(request)

    def end_requests(self, deadline: float) -> None:
        for request in self._requests:
            request.deadline = deadline

    def _refusal(self, headers: Headers) -> SessiondError | None:
        """Refuse a request that a web page made, or that reached us by another site's name."""
        settings, host = self._daemon.host.config.settings.http, ""
        with suppress(ValueError):
            host, _ = host_and_port(headers.get("host", ""))
        if not (is_loopback(host) or host in map(str.lower, settings.allow_hosts)):
            hint = "Connect to 127.0.0.1, or add the name to `allow_hosts` under [http]."
            return errors.refusal(403, "host_not_allowed", "That Host is not allowed.", hint)
        if "origin" in headers and headers["origin"].lower() not in settings.allow_origins:
            hint = "Add it to `allow_origins` under [http] in the config file."
            return errors.refusal(403, "origin_not_allowed", "That Origin is not allowed.", hint)
        return None

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            scope["token"] = await self._token(scope)
            await self._routes(scope, receive, send)
        except Exception as raised:
            if not isinstance(error := sole(raised), ClientDisconnect):
                await errors.response(errors.for_client(error, "a request"))(scope, receive, send)

    async def _token(self, scope: Scope) -> tokens.Token:
        scheme, _, secret = Headers(scope=scope).get("authorization", "").partition(" ")
        given = [secret.strip()] if scheme.lower() == "bearer" else []
        offered = scope.get("subprotocols", ())
        given += [p.removeprefix(_AS_SUBPROTOCOL) for p in offered if p.startswith(_AS_SUBPROTOCOL)]
        if given and (token := await self._daemon.host.database.read(tokens.find, given[0])):
            return token
        raise errors.refusal(
            401,
            "invalid_api_key",
            "That is not one of sessiond's tokens." if given else "The request has no token.",
            "Make one with `sessiond token create`, and give it to the app as its API key.",
        )
