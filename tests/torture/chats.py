"""An app that chats through OpenAI's API, and sends again whatever got no answer."""

import http.client
import json
from collections import Counter
from contextlib import closing
from urllib.parse import urlsplit

from tests.support.samples import result, tool, user

STYLES = ("resends", "keyed", "named")
"""It resends its history; does so with an Idempotency-Key; or names its thread and sends only what
is new."""
_MOST_TRIES = 50


class Chat:
    """One conversation, as its app knows it. It is an app of its own, with its own token."""

    def __init__(self, client, style, app):
        self.client, self.style, self.app = client, style, app
        self.token = client.rpc("token/create", app=app, identity=client.identity)["token"]
        self.messages, self.thread_id = [], None
        self.edits = Counter()
        """How often the message at each place was replaced."""
        self.first_tries = 0
        """Each request that is cut short before a thread is known may leave one behind."""
        self._request, self._tries, self._is_answered = None, 0, True

    def say(self, text):
        self._ask([user(text)])
        self.see_through()

    def edit(self, text):
        """Replace the user's last message."""
        place = max(n for n, each in enumerate(self.messages) if each["role"] == "user")
        del self.messages[place:]
        self.edits[place] += 1
        self._ask([user(text)], is_edit=True)
        self.see_through()

    def retry(self):
        """Send the last request again, as if its answer had been lost."""
        assert self._post() == self.messages[-1], "a retry was given another reply"

    def see_through(self):
        while not self._is_answered:
            self.messages.append(self._post())
            self._is_answered = True
            if calls := self.messages[-1].get("tool_calls"):
                marks = [json.loads(call["function"]["arguments"])["path"] for call in calls]
                self.client.runs.update(marks)
                pairs = zip(calls, marks, strict=True)
                self._ask([result(call["id"], f"output of {mark}") for call, mark in pairs])

    def _ask(self, new, is_edit=False):
        self.messages += new
        sent = new if self.style == "named" and not is_edit else self.messages
        body = json.dumps({"model": "default", "messages": sent, "tools": [tool("look")]})
        headers = {"authorization": f"Bearer {self.token}"}
        if self.style == "keyed":
            headers["idempotency-key"] = f"{len(self.messages)}/{self.edits.total()}"
        if self.style == "named":
            headers["x-session-id"] = self.app
        self._request, self._tries, self._is_answered = (body, headers), 0, False

    def _post(self):
        for _ in range(_MOST_TRIES):  # The provider may be failing.
            answer, body = self._post_once()
            if answer.status == 200:
                thread_id = answer.getheader("x-sessiond-thread")
                assert self.thread_id in (None, thread_id), f"{self.app} moved to another thread"
                self.thread_id = thread_id
                return body["choices"][0]["message"]
            if answer.status == 503:
                raise ConnectionAbortedError(body)
            assert answer.status in (429, 502) or "scripted failure" in str(body), body
        raise AssertionError(body)

    def _post_once(self):
        body, headers = self._request
        if self.style != "keyed":  # As OpenAI's SDK marks a retry.
            headers = headers | {"x-stainless-retry-count": str(self._tries)}
        address = urlsplit(self.client.rpc("daemon/listen")["http_url"]).netloc
        self._tries += 1
        self.first_tries += self.thread_id is None
        with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
            try:
                connection.request("POST", "/v1/chat/completions", body, headers)
                answer = connection.getresponse()
                return answer, json.loads(answer.read())
            except http.client.HTTPException as error:
                raise ConnectionResetError from error
