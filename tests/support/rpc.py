"""A bare JSON-RPC client. It shares no code with sessiond's own, so it checks the protocol."""

import itertools
import json
import os
import socket
import sys
from pathlib import Path

from sessiond.platform import sockets


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(error)
        self.code, self.message, self.data = error["code"], error["message"], error["data"]
        self.kind = self.data["kind"]


def connect(path):
    if sys.platform == "win32":  # Python's library has no way to a pipe that can time out.
        return sockets.connect(Path(path), 60)
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(60)
    try:
        connection.connect(os.path.realpath(path))
    except OSError:
        connection.close()
        raise
    return connection


class Rpc:
    def __init__(self, path):
        self.socket = connect(path)
        self._lines = self.socket.makefile("rb")
        self._ids = itertools.count(1)
        self._responses = {}
        self._unseen = []
        self.events = []

    def close(self):
        self._lines.close()
        self.socket.close()

    def read(self):
        line = self._lines.readline()
        if not line:
            raise ConnectionError("the daemon closed the connection")
        frame = json.loads(line)
        if frame.get("method") == "event":
            self.events.append(frame["params"])
            self._unseen.append(frame["params"])
        else:
            self._responses[frame["id"]] = frame
        return frame

    def post(self, method, **params):
        request = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        self.socket.sendall(json.dumps(request).encode() + b"\n")
        return request["id"]

    def result(self, request_id):
        while request_id not in self._responses:
            self.read()
        response = self._responses.pop(request_id)
        if "error" in response:
            raise RpcError(response["error"])
        return response["result"]

    def __call__(self, method, **params):
        return self.result(self.post(method, **params))

    def error(self, method, **params):
        try:
            result = self(method, **params)
        except RpcError as error:
            return error
        raise AssertionError(f"{method} answered {result}")

    def event(self, type=None, **fields):
        """The next event that matches and has not been returned before."""
        wanted = {"type": type, **fields} if type else fields
        index = 0
        while True:
            while index == len(self._unseen):
                self.read()
            if all(self._unseen[index].get(key) == value for key, value in wanted.items()):
                return self._unseen.pop(index)
            index += 1

    def take_events(self):
        taken, self.events, self._unseen = self.events, [], []
        return taken

    def thread(self, **params):
        return ThreadCalls(self, self("thread/create", **params)["thread_id"])

    def on(self, thread):
        """The same thread, through this connection."""
        return ThreadCalls(self, getattr(thread, "id", thread))


class ThreadCalls:
    def __init__(self, rpc, thread_id):
        self.rpc, self.id = rpc, thread_id

    def __call__(self, method, **params):
        return self.rpc(method, thread_id=self.id, **params)

    def error(self, method, **params):
        return self.rpc.error(method, thread_id=self.id, **params)

    def watched(self, **params):
        self("thread/subscribe", **params)
        return self

    def start(self, text="hi", **params):
        return self("turn/start", text=text, **params)["turn_id"]

    def turn(self, text="hi", **params):
        return self.rpc("turn/wait", turn_id=self.start(text, **params))

    def append(self, messages, **params):
        return self("thread/append", messages=messages, **params)["message_ids"]

    def messages(self, **params):
        found = []
        while True:
            page = self("thread/read", **params)
            found += page["messages"]
            params["cursor"] = page["next_cursor"]
            if not page["next_cursor"]:
                return found

    def texts(self, **params):
        return [message["text"] for message in self.messages(**params)]

    def generations(self):
        return self("thread/generations")["generations"]

    def reasons(self):
        return [generation["reason"] for generation in self.generations()]

    def compact(self, **params):
        return self("thread/compact", **params)

    def request(self):
        return self("thread/context")["request"]
