"""What the benchmarks share: texts, a cheap provider, and Linux's process counts."""

import asyncio
import gzip
import itertools
import json
import re
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import uvloop

from tests.support.daemons import DaemonProcess
from tests.support.samples import assistant, billed, prose, user
from tests.support.waiting import eventually

CHARS = 400

_MODEL = re.compile(rb'"model": ?"([^"]+)"')
_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


def read_cases(file):
    with gzip.open(file) as lines:
        return [json.loads(line) for line in lines]


def passages(data, chars=CHARS):
    """Endless texts of one length: cut from LongMemEval or, with no data, drawn from 12 words."""
    if not data:
        return (prose(chars // 3, seed)[:chars] for seed in itertools.count())
    cases = read_cases(data / "recall" / "longmemeval.jsonl.gz")
    said = (m["content"] for case in cases for thread in case["threads"] for m in thread)
    text = " ".join(dict.fromkeys(said))
    return (text[at : at + chars] for at in itertools.cycle(range(0, len(text) - chars, chars)))


def exchanges(texts, messages):
    return [(user, assistant)[number % 2](next(texts)) for number in range(messages)]


class Provider:
    """A chat-completions server on a thread, which parses no request.

    `answer(model, body)` is an async generator of a reply's pieces.
    """

    def __init__(self, answer):
        self._answer = answer
        self._ready = threading.Event()
        self._thread = threading.Thread(target=uvloop.run, args=(self._run(),), daemon=True)
        self._thread.start()
        self._ready.wait()

    def close(self):
        self._loop.call_soon_threadsafe(self._closed.set)
        self._thread.join()

    async def _run(self):
        self._loop, self._closed = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0, limit=2**22, backlog=1024)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        self._ready.set()
        await self._closed.wait()
        server.close()

    async def _serve(self, reader, writer):
        with closing(writer), suppress(EOFError, ConnectionError, asyncio.CancelledError):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
                writer.write(_HEAD)
                async for piece in self._answer(_MODEL.search(body)[1].decode(), body):
                    if writer.is_closing():
                        return
                    writer.write(_framed(_PIECE % json.dumps(piece)))
                tokens = len(body) // 4
                usage = billed(tokens, 100, cached=tokens * 9 // 10)
                ending = _framed(_chunk({}, "stop", usage=usage)) + _framed("[DONE]")
                writer.write(ending + b"0\r\n\r\n")


def _chunk(delta, finish=None, **more):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "big"}
    return json.dumps(chunk | {"choices": choices} | more)


_PIECE = _chunk({"content": "?"}).replace('"?"', "%s")


def _framed(data):
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


@contextmanager
def daemon_on(url, data):
    """Not yet started. Its memory settings are the defaults."""
    with tempfile.TemporaryDirectory() as home, closing(DaemonProcess(home, url)) as daemon:
        if data:
            daemon.env["TIKTOKEN_CACHE_DIR"] = str(data.absolute() / "tiktoken")
        del daemon.config["memory"]
        yield daemon


def settle(rpc):
    """Wait for the vocabulary, the word index and the embeddings."""

    def is_idle():
        status = rpc("daemon/status")
        return not status["pending_index"] and not status["pending_embeddings"]

    rpc("transfer/import", conversations=[])  # Bulk work waits for the vocabulary.
    eventually(is_idle, 3 * 3600, pause=0.1)


def cpu_seconds(pid):
    """Of all its threads, past and present. This is the clock that clock_getcpuclockid names."""
    return time.clock_gettime(~pid << 3 | 2)


def megabytes(pid, field="VmRSS"):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) * 1024 / 1e6
