"""The paths that the listener serves. The guard has checked each request's token by now."""

from collections.abc import Callable, Mapping
from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from sessiond.core.errors import SessiondError
from sessiond.core.jsontext import Json
from sessiond.http import caller, errors, models, websocket
from sessiond.http.bodies import BodyReader
from sessiond.http.delivery import THREAD_HEADER, Delivery, Writer, json_response
from sessiond.http.door import Door, replay
from sessiond.http.formats import chat, responses_request
from sessiond.http.formats.responses_reply import ResponseWriter
from sessiond.http.guard import owner_of
from sessiond.http.request import ChatRequest, Fields
from sessiond.server.methods import Daemon
from sessiond.store.queries import exchanges

Read = Callable[[Json, Mapping[str, str]], tuple[ChatRequest, Writer]]


def application(daemon: Daemon) -> ASGIApp:
    """Build the router. A path or a method that it lacks is refused with a list of the paths."""
    bodies = BodyReader(lambda: daemon.host.config.settings.limits)
    api = _OpenAi(daemon, bodies)
    routes = [
        Route("/v1/chat/completions", partial(api.complete, chat.read), methods=["POST"]),
        Route("/v1/responses", partial(api.complete, responses_request.read), methods=["POST"]),
        Route("/v1/responses/{id}", api.get_response),
        Route("/v1/conversations", api.create_conversation, methods=["POST"]),
        Route("/v1/models", api.list_models),
        Route("/v1/models/{name:path}", api.get_model),
    ]
    if daemon.host.config.settings.http.a2a:
        from sessiond.http.a2a import routes as a2a

        routes += a2a.routes(daemon, bodies)
    served = ", ".join(f"{min(route.methods or ())} {route.path_format}" for route in routes)

    def not_served(scope: Scope, status: int = 404) -> SessiondError:
        asked = f"{scope.get('method', 'a WebSocket at')} {scope['path'][:100]!r}"
        problem, hint = f"sessiond does not serve {asked}.", f"It serves {served}, and /rpc."
        return errors.refusal(status, "unknown_url", problem, hint)

    async def refuse(scope: Scope, receive: Receive, send: Send) -> None:
        raise not_served(scope)

    rpc = WebSocketRoute("/rpc", partial(websocket.serve, daemon))
    compact = Route("/v1/responses/compact", _refuse_to_compact, methods=["POST"])
    router = Router([*routes, compact, rpc], redirect_slashes=False, default=refuse)

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await router({**scope, "app": router}, receive, send)  # With an app, a 405 is raised.
        except HTTPException as error:
            raise not_served(scope, error.status_code) from None

    return serve


class _OpenAi:
    """The handlers of OpenAI's API."""

    def __init__(self, daemon: Daemon, bodies: BodyReader) -> None:
        self._daemon = daemon
        self._door = Door(daemon)
        self._bodies = bodies

    async def complete(self, read: Read, http: Request) -> ASGIApp:
        """Return the response at once. It reads the request as it runs, and holds it meanwhile."""

        async def respond(scope: Scope, receive: Receive, send: Send) -> None:
            reading = self._bodies.holding(owner, http, lambda body: read(body, http.headers))
            async with reading as (request, writer):
                delivery = Delivery(writer, request.stream, scope, receive, send)
                await delivery.deliver(partial(self._door.answer, owner, request))

        owner = owner_of(http)
        return respond

    async def get_response(self, http: Request) -> Response:
        wanted = http.path_params["id"]
        async with caller.connected(self._daemon) as call:
            found = await call.host.database.read(exchanges.newest, owner_of(http), id=wanted)
            if not (found and found.attempt) or found.attempt["outcome"] == "open":
                hint = "Its thread may have been deleted."
                raise errors.refusal(
                    404, "not_found", f"There is no response {wanted[:80]!r}.", hint
                )
            reply = await replay(call, found)
            thread = await call("thread/get", thread_id=found.thread_id)
        writer = ResponseWriter({"model": thread["model"] or thread["agent"]})
        return json_response(writer.whole(reply), {THREAD_HEADER: found.thread_id})

    async def create_conversation(self, http: Request) -> Response:
        """Make a thread, whose id is the conversation's."""
        async with (
            self._bodies.holding(owner_of(http), http, Fields) as fields,
            caller.connected(self._daemon) as call,
        ):
            metadata = fields.take("metadata", dict)
            fields.only("items", [])
            fields.refuse_rest()
            thread = await call("thread/create", **owner_of(http)._asdict(), metadata=metadata)
        made = {"id": thread["thread_id"], "object": "conversation", "metadata": metadata or {}}
        made["created_at"] = call.host.clock.now() // 1000
        return json_response(made, {THREAD_HEADER: thread["thread_id"]})

    async def list_models(self, http: Request) -> Response:
        async with caller.connected(self._daemon) as call:
            listed = await models.describe_all(call, owner_of(http).app)
        return json_response({"object": "list", "data": listed})

    async def get_model(self, http: Request) -> Response:
        async with caller.connected(self._daemon) as call:
            await models.resolve(call, owner_of(http).app, http.path_params["name"])
        return json_response(models.describe(call, http.path_params["name"]))


async def _refuse_to_compact(http: Request) -> Response:
    hint = "Send the whole history. Its thread is compacted when need be."
    raise errors.refusal(404, "unknown_url", f"sessiond does not serve {http.url.path}.", hint)
