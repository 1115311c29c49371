"""Clients of a daemon's HTTP listener: OpenAI's SDK, plain requests, and a chat that resends."""

import json
import socket
from urllib.parse import urlsplit

import httpx
import openai

from tests.support.waiting import eventually

LISTEN = {"listen": "127.0.0.1:0"}
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "The weather in a city.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def result(call, text):
    return {"role": "tool", "tool_call_id": call["id"], "content": text}


def said(request):
    """The last line of each message that the provider was sent, without the system prompt."""
    texts = (each.get("content") or "" for each in request["messages"] if each["role"] != "system")
    return [text.rpartition("\n")[2] if isinstance(text, str) else text for text in texts]


class Web:
    """An app with a token."""

    def __init__(self, rpc, app="notes", **more):
        self.made = rpc("token/create", app=app, **more)
        self.token = self.made["token"]
        self.http = httpx.Client(headers=self.auth, timeout=60, trust_env=False, verify=False)
        self.follow(rpc)

    @property
    def auth(self):
        return {"authorization": f"Bearer {self.token}"}

    @property
    def sdk(self):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=self.token, max_retries=0)

    def follow(self, rpc):
        """Go on with a daemon that has restarted."""
        self.rpc, self.url = rpc, rpc("daemon/status")["http_url"]

    def post(self, path, headers=None, **body):
        return self.http.post(f"{self.url}/v1/{path}", json=body, headers=headers)

    def complete(self, messages, headers=None, **more):
        return self.post(
            "chat/completions", headers, **{"model": "default", "messages": messages} | more
        )

    def respond(self, input, headers=None, **more):
        return self.post("responses", headers, **{"model": "default", "input": input} | more)

    def chat(self, *messages, headers=None, **settings):
        return Chat(self, list(messages), headers, settings)

    def threads(self):
        listed = self.rpc("thread/list", all_identities=True, sort="created")["threads"]
        return listed[::-1]

    def begin(self, messages, headers=None, **more):
        """Send a request on a socket of its own, and return the socket without reading."""
        body = json.dumps({"model": "default", "messages": messages} | more).encode()
        lines = self.auth | {"host": "127.0.0.1", "content-length": len(body)} | (headers or {})
        head = "".join(f"{name}: {value}\r\n" for name, value in lines.items())
        connection = socket.create_connection(("127.0.0.1", urlsplit(self.url).port), 60)
        connection.sendall(f"POST /v1/chat/completions HTTP/1.1\r\n{head}\r\n".encode() + body)
        return connection

    def settle(self, daemon, exchanges):
        """Wait until that many requests have been recorded to their end."""
        query = "SELECT attempt FROM exchanges WHERE asked IS NOT NULL"
        eventually(lambda: sum('"open"' not in row[0] for row in daemon.sql(query)) == exchanges)


class Chat:
    """Keeps its messages, and sends them all each time, as an ordinary app does."""

    def __init__(self, web, messages, headers, settings):
        self.web, self.messages, self.headers, self.settings = web, messages, headers, settings
        self.thread_ids = []

    @property
    def thread(self):
        return self.web.rpc.on(self.thread_ids[-1])

    def send(self, *new, window=slice(None), **more):
        self.messages += [user(each) if isinstance(each, str) else each for each in new]
        answer = self.web.complete(self.messages[window], self.headers, **self.settings | more)
        assert answer.status_code == 200, answer.text
        self.thread_ids.append(answer.headers["x-sessiond-thread"])
        self.messages.append(answer.json()["choices"][0]["message"])
        return self.messages[-1]

    def talk(self, *texts, **more):
        for text in texts:
            self.send(text, **more)
        return self

    def cut(self, length):
        del self.messages[length:]
        return self
