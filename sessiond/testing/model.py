"""A model server on loopback that answers from a script."""

import json
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from itertools import chain
from socketserver import ThreadingTCPServer
from typing import Self

from sessiond.core.jsontext import Json
from sessiond.core.text import one_line, shorten
from sessiond.testing.script import Failure, Reply, Request, Step, chunks, error_body, parts_of

PURPOSE_HEADER = "x-sessiond-purpose"
SUMMARIZER = "summarizer"
"""The id of the model that does the housekeeping."""

_FROM_THE_SCRIPT = ("turn", "subagent", "completion", "decision")
_HOUSEKEEPING = {"summary": "## Goal\nA scripted summary.", "extraction": "None"}
_TITLE = "A scripted title"
_NO_REPLY = 410
"""A status that is neither retried nor blamed on the request."""
_POLL_S = 0.02


class ScriptError(AssertionError):
    """The model was asked for a reply that its script does not have."""


class ScriptedModel:
    """Serves the chat-completions format at `url`, and gives each request the script's next step.

    A step is a reply, or a function from a `Request` to one. A reply is a string, a `ToolCall`, a
    `Reasoning` or a `Failure`, or a list or a generator of those.
    """

    def __init__(self, *steps: Step) -> None:
        self.requests: list[Request] = []
        """Those that went to the script, in order."""
        self.housekeeping: list[Request] = []
        """Those for summaries, memories and titles, which take no step."""
        self.default: Step | None = None
        """Answers once the script has run out. With None, that is an error."""
        self.summarizer: Callable[[Request], Reply | None] | None = None
        """Answers housekeeping. Where it gives None, a fixed text does."""
        self._steps: deque[Step] = deque()
        self._faults: list[BaseException] = []
        self._taking = threading.Lock()
        self.script(*steps)
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}/v1"
        threading.Thread(
            target=self._server.serve_forever, args=(_POLL_S,), name="sessiond model", daemon=True
        ).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        __tracebackhide__ = True
        self.close()

    @property
    def remaining(self) -> int:
        """How many steps have not been used."""
        return len(self._steps)

    def script(self, *steps: Step) -> None:
        """Add steps to the end of the script."""
        self._steps += [
            step if callable(step) or isinstance(step, Iterator) else list(parts_of(step))
            for step in steps
        ]

    def close(self) -> None:
        """Stop serving. If the script ran out, or one of its functions raised, raise that now."""
        __tracebackhide__ = True
        self._server.shutdown()
        self._server.server_close()
        faults, self._faults = self._faults, []
        if faults:
            raise faults[0]

    def _answer(self, request: Request) -> Iterator[Json]:
        try:
            yield from chunks(request, parts_of(self._reply(request)))
        except GeneratorExit:
            raise
        except BaseException as fault:  # `pytest.fail` raises no Exception.
            self._faults.append(fault)
            yield error_body(Failure(_NO_REPLY, f"{type(fault).__name__}: {fault}"))

    def _reply(self, request: Request) -> Reply:
        if request.purpose not in _FROM_THE_SCRIPT:
            self.housekeeping.append(request)
            own = self.summarizer(request) if self.summarizer else None
            return _HOUSEKEEPING.get(request.purpose, _TITLE) if own is None else own
        with self._taking:
            self.requests.append(request)
            step = self._steps.popleft() if self._steps else self.default
            if step is None:
                raise ScriptError(
                    f"The script has no reply for request {len(self.requests)}, which ends with "
                    f"the {request.messages[-1]['role']} message "
                    f"{shorten(one_line(request.text), 80)!r}. Add a step, or set model.default."
                )
        return step(request) if callable(step) else step


class _Server(ThreadingTCPServer):
    """Not `HTTPServer`, which looks its own name up in the DNS."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = model._answer


class _Handler(BaseHTTPRequestHandler):
    """Serves one request. A stream ends with its connection."""

    server: _Server
    disable_nagle_algorithm = True

    def log_message(self, *ignored: object) -> None:
        """Keep the test's output clean."""

    def handle(self) -> None:
        with suppress(ConnectionError):  # The host hangs up on a turn that is cancelled.
            super().handle()

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        if not self.path.endswith("/chat/completions"):
            return self._refuse(error_body(Failure(404, "Only chat completions are scripted.")))
        body = json.loads(data)
        usual = "summary" if body["model"] == SUMMARIZER else "turn"
        stream = self.server.answer(Request(body, self.headers.get(PURPOSE_HEADER, usual)))
        if "error" in (first := next(stream)):
            return self._refuse(first)
        self._begin(200, "text/event-stream")
        for chunk in chain([first], stream):
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")
        return None

    def _refuse(self, body: Json) -> None:
        self._begin(body["error"]["code"], "application/json")
        self.wfile.write(json.dumps(body).encode())

    def _begin(self, status: int, media_type: str) -> None:
        self.send_response(status)
        self.send_header("content-type", media_type)
        self.end_headers()
