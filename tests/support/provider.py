"""A scripted server for all three formats, on loopback, as strict as the strictest real ones."""

import json
import socket
import threading
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import messages_api, responses_api
from tests.support.strict import Refusal, check_reasoning_model, check_request
from tests.support.waiting import eventually

SUMMARY = "## Goal\nA scripted summary."
APIS = {"/v1/chat/completions": "openai", "/v1/messages": "anthropic", "/v1/responses": "responses"}
RESET = object()
"""Put in a reply, it resets the connection."""


class Gate(threading.Event):
    """Put in a reply, it holds back the rest until the test opens it."""

    def __init__(self):
        super().__init__()
        self._reached = threading.Event()

    def pass_through(self):
        self._reached.set()
        self.wait(60)

    def reached(self):
        assert self._reached.wait(20), "the provider never got this far"


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def call(name, arguments, index=0, id="call_1", **more):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    chunk = {"index": index, "id": id, "function": {"name": name, "arguments": text}}
    chunk |= {"type": "function", **more}
    return delta(tool_calls=[{key: value for key, value in chunk.items() if value is not None}])


@dataclass
class Stream:
    """Each item is text, a chunk, raw bytes or a Gate. `finish=None` breaks off without an end."""

    items: tuple
    finish: str | None = "stop"
    usage: dict | None = None


@dataclass
class Failure:
    status: int
    body: object = field(default_factory=lambda: {"error": {"message": "scripted failure"}})
    headers: dict = field(default_factory=dict)


def say(*items, **options):
    return Stream(items, **options)


def refusal(status, message, **more):
    return Failure(status, {"error": {"message": message, **more}})


def use(*calls):
    """A reply that calls each `(name, arguments)`."""
    chunks = [call(name, args, i, f"call_{i}") for i, (name, args) in enumerate(calls)]
    return Stream(tuple(chunks), "tool_calls")


class ScriptedProvider:
    """Model "big" answers "ok" and model "small" a summary, unless scripted otherwise.

    A step is a string, a Stream, a Failure, or a function from the request to one of those.
    """

    def __init__(self):
        self.log, self.raw, self.headers, self.refusals = [], [], [], []
        self.defaults = defaultdict(lambda: "ok", small=SUMMARY)
        self.keeps_requests = True
        self.several_system_messages = False
        self.more_fields, self.models, self.listings = set(), [], 0
        self.reasoning_models = {"gpt-5.6", "gpt-6"}
        """The starts of the ids of the models that take tools only in the Responses format."""
        self.account = ""
        """Encrypted reasoning can be read only by the account that it was made for."""
        self.issued = set()
        """The signatures and encrypted contents that it takes as its own, from recordings."""
        self.pages = {}
        """By path, what else it serves: a body, a Failure, or a function that gives one."""
        self.embed, self.embedded = None, []
        self.decide, self.decided = None, []
        self._scripts = defaultdict(deque)
        self._gates = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        for gate in self._gates:
            gate.set()
        self._server.shutdown()
        self._server.server_close()

    def gate(self):
        self._gates.append(Gate())
        return self._gates[-1]

    def script(self, *steps, model="big"):
        self._scripts[model].extend(steps)

    def requests(self, model="big"):
        return [body for body in self.log if body["model"] == model]

    def last(self, model="big"):
        return self.requests(model)[-1]

    def wait_for(self, count, model="big"):
        eventually(lambda: len(self.requests(model)) >= count)

    def embeddings(self, body):
        """`embed` gives a text's vector, or a Failure."""
        self.embedded += [(body["model"], text) for text in body["input"]]
        vectors = [self.embed(text) for text in body["input"]]
        data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        failures = (vector for vector in vectors if isinstance(vector, Failure))
        return next(failures, None) or Failure(
            200, {"data": data[::-1], "usage": {"prompt_tokens": len(data)}}
        )

    def decision(self, body, headers):
        """`decide` is given the state and the question. It gives an answer, or a Failure."""
        self.decided.append(body | {"authorization": headers.get("authorization")})
        ((key, question),) = body["questions"].items()
        wanted = {"choice": dict, "score": list, "noul": type(None)}[question["type"]]
        if not isinstance(question.get("criteria"), wanted) or not question["instructions"]:
            self.refusals.append("a question is malformed")
        answer = self.decide(body["state"], question)
        if isinstance(answer, Failure):
            return answer
        answers = {key: {"type": question["type"], **answer}}
        return Failure(200, {"usage": {"input_tokens": 90}, "answers": answers})

    def _check(self, body, headers, api):
        if api == "anthropic":
            messages_api.check_request(body, headers, self.issued)
        elif api == "responses":
            responses_api.check_request(body, self.account, self.more_fields, self.issued)
        else:
            if body["model"].startswith(tuple(self.reasoning_models)):
                check_reasoning_model(body)
            check_request(body, self.several_system_messages, self.more_fields)

    def answer(self, raw, headers, api):
        body = json.loads(raw)
        if self.keeps_requests:
            self.log.append(body)
            self.raw.append(raw)
            self.headers.append(headers)
        try:
            self._check(body, headers, api)
        except Refusal as refusal:
            self.refusals.append(str(refusal))
            return Failure(400, {"error": {"message": str(refusal)}})
        script = self._scripts[body["model"]]
        step = script.popleft() if script else self.defaults[body["model"]]
        step = step(body) if callable(step) else step
        return say(step) if isinstance(step, str) else step


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        pass  # The daemon hangs up whenever a turn is cancelled.


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/v1/embeddings":
            return self._whole(self.server.provider.embeddings(json.loads(raw)))
        if self.path == "/v1/systemone":
            return self._whole(self.server.provider.decision(json.loads(raw), self.headers))
        if self.path == "/api/show":
            return self._page()
        provider, api = self.server.provider, APIS.get(self.path)
        step = provider.answer(raw, dict(self.headers), api)
        if not api:
            step = Failure(404)
        with suppress(ConnectionError):
            if isinstance(step, Failure):
                return self._whole(step)
            writers = {
                "openai": _ChatWriter,
                "anthropic": messages_api.Translator,
                "responses": partial(responses_api.Translator, account=provider.account),
            }
            self._stream(step, writers[api](json.loads(raw), step.usage))
        return None

    def do_GET(self):
        if not self.path.partition("?")[0].endswith("/v1/models"):
            return self._page()
        self.server.provider.listings += 1
        return self._page({"data": self.server.provider.models})

    def _page(self, otherwise=None):
        page = self.server.provider.pages.get(
            self.path.partition("?")[0], otherwise or Failure(404)
        )
        page = page() if callable(page) else page
        self._whole(page if isinstance(page, Failure) else Failure(200, page))

    def _whole(self, response):
        body = response.body
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(response.status)
        for name, value in {"content-length": len(data), **response.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, stream, writer):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        self._send(writer.opening())
        for item in stream.items:
            if isinstance(item, Gate):
                item.pass_through()
            elif item is RESET:
                self.connection.setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, bytes([1, *[0] * 7])
                )
                socket.close(self.connection.detach())
                raise ConnectionResetError
            elif isinstance(item, bytes):
                self._send(item)
            else:
                self._send(writer.chunk(delta(content=item) if isinstance(item, str) else item))
        if stream.finish:
            self._send(writer.ending(stream.finish))
        self.wfile.write(b"0\r\n\r\n")

    def _send(self, data):
        if data:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


class _ChatWriter:
    def __init__(self, body, usage):
        self._usage = usage
        self._envelope = {"id": "chat_1", "object": "chat.completion.chunk", "created": 0}
        self._envelope["model"] = body["model"]

    def opening(self):
        return self.chunk(delta(role="assistant", content=None))

    def chunk(self, chunk):
        text = json.dumps(self._envelope | chunk, ensure_ascii=False)
        return f"data: {text}\n\n".encode(errors="backslashreplace")

    def ending(self, finish):
        usage = self.chunk({"choices": [], "usage": self._usage}) if self._usage else b""
        return self.chunk(delta(finish)) + usage + b"data: [DONE]\n\n"
