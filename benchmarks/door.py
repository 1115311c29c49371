"""What the HTTP door adds to a turn, when the client resends a long history.

    python -m benchmarks.door [--data FOLDER] [--sizes 10 200 2000]

Three threads get the same history, in messages of 400 characters. One takes its turns over the
socket. The others take theirs over HTTP, in each format, and the client sends the whole history
each time. A sample is timed from the first byte sent to the last byte read, so the client's own
encoding is left out. The three alternate, recall is off, and the provider answers at once. With
`--tools`, half of the history is tool calls and their results.
"""

import argparse
import json
import statistics
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.rig import Provider, daemon_on, exchanges, passages, settle
from tests.support.samples import assistant, result, user

WARM_UP, SAMPLES = 3, 40


async def answer(model, body):
    yield f"A reply to {len(body)} bytes."


def agent_work(texts, size):
    for number in range(size // 4):
        call_id = f"call_{number}"
        yield user(next(texts))
        yield assistant(None, (call_id, "read", {"path": f"/src/{number}.py", "lines": [1, 80]}))
        yield result(call_id, next(texts))
        yield assistant(next(texts))


def as_item(message):
    if message["role"] == "tool":
        named = {"type": "function_call_output", "call_id": message["tool_call_id"]}
        return named | {"output": message["content"]}
    if calls := message.get("tool_calls"):
        return {"type": "function_call", "call_id": calls[0]["id"], **calls[0]["function"]}
    return message


def over_the_socket(rpc, history):
    thread = rpc.thread(identity="socket")
    thread.append(history)

    def turn(text):
        began = time.perf_counter()
        assert thread.turn(text)["status"] == "completed"
        return time.perf_counter() - began

    return turn


def over_http(rpc, history, path):
    token = rpc("token/create", app="benchmark", identity=f"{path} {len(history)}")["token"]
    connection = HTTPConnection(rpc("daemon/listen")["http_url"].removeprefix("http://"))
    is_chat, threads = path != "responses", set()
    history = list(history if is_chat else map(as_item, history))

    def turn(text):
        history.append(user(text))
        body = json.dumps(
            {"model": "default", "messages" if is_chat else "input": history}
        ).encode()
        began = time.perf_counter()
        connection.request("POST", f"/v1/{path}", body, {"authorization": f"Bearer {token}"})
        reply = json.load(response := connection.getresponse())
        taken = time.perf_counter() - began
        history.extend([reply["choices"][0]["message"]] if is_chat else reply["output"])
        threads.add(response.headers["x-sessiond-thread"])
        assert len(threads) == 1
        return taken

    return turn


def main(data, sizes, tools):
    texts = passages(data)
    with closing(Provider(answer)) as provider, daemon_on(provider.url, data) as daemon:
        rpc = daemon.start(memory={"recall_each_turn_ms": 0}, context={"economize": False})
        for size in sizes:
            history = list(agent_work(texts, size)) if tools else exchanges(texts, size)
            ways = {"socket": over_the_socket(rpc, history)}
            ways |= {
                path: over_http(rpc, history, path) for path in ("chat/completions", "responses")
            }
            samples = {name: [] for name in ways}
            for number in range(WARM_UP + SAMPLES):
                if number == WARM_UP:
                    settle(rpc)
                for name, turn in ways.items():
                    samples[name].append(1000 * turn(next(texts)))
            ms = {name: statistics.median(each[WARM_UP:]) for name, each in samples.items()}
            print(f"{size:,} messages, median ms: socket {(alone := ms.pop('socket')):.1f}", end="")
            print(
                *(f"; {name} {each:.1f} (+{each - alone:.1f})" for name, each in ms.items()), sep=""
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 200, 2000])
    parser.add_argument("--tools", action="store_true")
    main(**vars(parser.parse_args()))
