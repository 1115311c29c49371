"""A chat-completions server that costs next to nothing: it parses no request, and always streams
the same twenty chunks, after a tool call if the request asks for one. It prints its port, then the
size of each request that gets those chunks, and ends with its input.
"""

import asyncio
import json
import subprocess
import sys
from contextlib import contextmanager
from functools import cache

PIECES = [f"chunk {number:02} of a reply, " for number in range(20)]
LOOK_UP, FOUND = "LOOK THIS UP", "FOUND IT"

_LOOK = {"name": "look", "arguments": '{"word": "harbour"}'}
_CALL = {"index": 0, "id": "call_1", "type": "function", "function": _LOOK}
_TAIL_BYTES = 8192


def _event(choices, **more):
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "big"}
    return f"data: {json.dumps(chunk | {'choices': choices} | more)}\n\n".encode()


@cache
def _writes(calls, tokens):
    deltas = [{"tool_calls": [_CALL]}] if calls else [{"content": piece} for piece in PIECES]
    finish = "tool_calls" if calls else "stop"
    events = [
        *(_event([{"index": 0, "delta": {"role": "assistant", **each}}]) for each in deltas),
        _event([{"index": 0, "delta": {}, "finish_reason": finish}])
        + _event(
            [], usage={"prompt_tokens": tokens, "completion_tokens": 1, "total_tokens": tokens + 1}
        )
        + b"data: [DONE]\n\n",
    ]
    return [
        b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n",
        *(b"%x\r\n%s\r\n" % (len(event), event) for event in events),
        b"0\r\n\r\n",
    ]


@contextmanager
def running():
    """Yields its process and its URL."""
    command = [sys.executable, "-P", __file__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield process, f"http://127.0.0.1:{int(process.stdout.readline())}/v1"


async def _serve(reader, writer):
    try:
        while True:
            lines = (await reader.readuntil(b"\r\n\r\n")).decode().lower().splitlines()
            (size,) = (int(line[15:]) for line in lines if line.startswith("content-length:"))
            tail = (await reader.readexactly(size))[-_TAIL_BYTES:]
            calls = LOOK_UP.encode() in tail and FOUND.encode() not in tail
            if not calls:
                print(size, flush=True)
            for data in _writes(calls, size // 400 * 100):
                writer.write(data)
    except (EOFError, ConnectionError):
        writer.close()


async def _main():
    server = await asyncio.start_server(_serve, "127.0.0.1", 0, limit=2**22)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(_main())
