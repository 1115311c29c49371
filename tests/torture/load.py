"""A client that does a bit of everything, and keeps a record of all that it is told."""

import base64
import hashlib
import itertools
import random
from collections import Counter
from dataclasses import dataclass, field

from tests.support.pictures import file_part, photo_part
from tests.support.rpc import RpcError
from tests.support.samples import assistant, prose, result, tool, user
from tests.torture.chats import Chat

TOOLS = [tool("look"), tool("pay")]
CONFIG = {
    "lab": {
        "context_window": 3000,
        "stall_timeout_s": 2,
        "models": {"wide": {"context_window": 100_000}},
    },
    "agents": {
        "reader": {
            "model": "lab/wide",
            "subagents": ["default"],
            "context": {"idle_min_tokens": 90_000},
        }
    },
    "agent": {"subagents": ["default"]},
    "context": {"idle_after_s": 0.05, "idle_min_tokens": 1200, "keep_recent_tokens": 150},
    "memory": {"extract": True},
    "tools": {"permissions": {"pay": "ask"}},
    "delegation": {"wait_s": 0.02},
}
SCOPES = {"a": {"scope": "a"}, "b": {"scope": "b", "isolated": True}, "u": {}}
"""By the letter that ends each token which is written there. That of no scope is "u"."""


@dataclass
class Told:
    """About one thread."""

    scope: str
    acknowledged: list = field(default_factory=list)
    """Each message's id and text, in order."""
    events: dict = field(default_factory=dict)
    endings: dict = field(default_factory=dict)
    sealed: dict = field(default_factory=dict)
    outputs: dict = field(default_factory=dict)
    turns: list = field(default_factory=list)
    """Those that were accepted, and have not been seen to end."""
    was_cleared: bool = False


class Client:
    """Each `do_` method is one kind of work. A lost connection ends it anywhere."""

    photo_bytes = 10_000
    turns_may_fail = False

    def __init__(self, name, seed, max_threads=4):
        self.identity, self.chance, self.max_threads = name, random.Random(seed), max_threads
        self.threads, self.deleted, self.memories = {}, [], []
        self.runs = Counter()
        """How often each of the model's calls was run here."""
        self.unanswered = None
        """A request that may or may not have arrived. It is sent again, with its key."""
        self.seeds, self.files, self.chats = {}, {}, {}
        """Each turn's `seed` option, each text's attachments as digests, and each style's chat."""
        self._numbers, self._scope = itertools.count(), "u"

    def attach(self, rpc):
        self.rpc = rpc
        for thread_id, told in self.threads.items():
            rpc("thread/subscribe", thread_id=thread_id, after=max(told.events, default=0))
        if self.unanswered:
            self._send(*self.unanswered)
        for thread_id in self.threads:
            self._see_through(thread_id)
        for chat in self.chats.values():
            chat.see_through()

    def jobs(self):
        return [getattr(self, name) for name in vars(Client) if name.startswith("do_")]

    def create(self, **more):
        self._scope = list(SCOPES)[len(self.threads) % len(SCOPES)]
        thread = self.rpc.thread(identity=self.identity, tools=TOOLS, **SCOPES[self._scope], **more)
        self._adopt(thread.id)
        return thread

    def run(self, job):
        if not self.threads:
            self.create()
        thread_id = self.chance.choice(list(self.threads))
        self._scope = self.threads[thread_id].scope
        job(self.rpc.on(thread_id))
        self.note_events()

    def do_talk(self, thread):
        self._turn(thread, "talk")

    def do_append(self, thread):
        batch = [user(self._text("note")), assistant(f"{self._token()} {prose(300)}")]
        self._send("thread/append", {"thread_id": thread.id, "messages": batch})

    def do_attach(self, thread):
        text, photo = self._text("talk"), photo_part(self.photo_bytes, self._token())
        content = [{"type": "text", "text": text}, photo, file_part("notes.txt", text.encode())]
        files = base64.b64decode(photo["image_url"]["url"].partition(",")[2]), text.encode()
        self.files[text] = [hashlib.sha256(each).digest() for each in files]
        self._send("turn/start", {"thread_id": thread.id, "content": content})
        self._see_through(thread.id)

    def do_use_tools(self, thread):
        self._turn(thread, "look", "approve")

    def do_choose_options(self, thread):
        """Those of the first turn must outlast its tools, and those of the second the queue."""
        for order in ("look", "talk"):
            self._start(thread, order, options={"seed": next(self._numbers)})
        self._see_through(thread.id)

    def do_clear(self, _):
        """A new thread has a cold cache, so its first call clears the oldest results."""
        thread, batch = self.create(agent="reader"), [user(self._text("note"))]
        for token in [self._token() for _ in range(7)]:
            output = f"{token} {prose(100 if len(batch) > 4 else 9000)}"
            batch += [assistant(f"Step {token}", (token, "look", {})), result(token, output)]
        self._send("thread/append", {"thread_id": thread.id, "messages": batch})
        self._turn(thread, "talk")
        told = self.threads[thread.id]
        told.was_cleared = all(each["status"] == "completed" for each in told.endings.values())
        self._note_sealed(thread)

    def do_chat_by_resending(self, _):
        self._chat("resends")

    def do_chat_with_keys(self, _):
        self._chat("keyed")

    def do_chat_by_name(self, _):
        self._chat("named")

    def do_steer(self, thread):
        self._start(thread, "look")
        self._start(thread, "talk", on_busy="steer")
        self._see_through(thread.id)

    def do_compact(self, thread):
        thread.compact(keep_recent_tokens=self.chance.choice([0, 100]))
        self._note_sealed(thread)

    def do_delegate(self, thread):
        self._turn(thread, "delegate")

    def do_cancel(self, thread):
        self._start(thread, self.chance.choice(["talk", "look", "delegate"]))
        self.rpc("turn/cancel", turn_id=self.threads[thread.id].turns[-1])
        self._see_through(thread.id)

    def do_remember(self, thread):
        text = f"Owns {self._token()}"
        scope = SCOPES[self._scope].get("scope")
        added = self.rpc("memory/add", identity=self.identity, text=text, scope=scope)
        self.memories.append(added["memory_id"])
        try:
            thread("memory/extract")
        except RpcError as error:  # The provider may be failing.
            assert error.kind != "internal", error

    def do_fork(self, thread):
        self._adopt(thread("thread/fork")["thread_id"], self.threads[thread.id].acknowledged)

    def do_import(self, thread):
        self._scope = "u"
        first, second = (self._text("imported") for _ in range(2))
        messages = [user(first, key="a"), assistant(second, key="b", parent="a")]
        conversation = {"app": "other", "external_id": self._token(), "messages": messages}
        done = self.rpc("transfer/import", identity=self.identity, conversations=[conversation])
        self._adopt(done["threads"][0]["thread_id"], [(None, first), (None, second)])
        self.rpc("thread/update", thread_id=list(self.threads)[-1], tools=TOOLS)

    def do_delete(self, thread):
        while len(self.threads) > self.max_threads:
            oldest = next(iter(self.threads))
            del self.threads[oldest]
            self.rpc("thread/delete", thread_id=oldest)
            self.deleted.append(oldest)

    def note_events(self):
        for event in self.rpc.take_events():
            if "seq" in event and (told := self.threads.get(event["thread_id"])):
                assert event["seq"] == len(told.events) + 1, f"{event} came twice or out of order"
                told.events[event["seq"]] = event

    def _note_sealed(self, thread):
        for generation in thread.generations()[-3:-1]:
            seen = (generation, thread.messages(generation=generation["number"]))
            self.threads[thread.id].sealed.setdefault(generation["number"], seen)

    def _chat(self, style):
        self._scope = "u"
        if style in self.chats and len(self.chats[style].messages) > 20:
            self.rpc("thread/delete", thread_id=self.chats.pop(style).thread_id)
        if style not in self.chats:
            self.chats[style] = Chat(self, style, self._token())
        chat = self.chats[style]
        chat.say(self._text("look"))
        chat.say(self._text("talk"))
        chat.retry()
        chat.edit(self._text("talk"))

    def _token(self):
        return f"{self.identity}x{next(self._numbers)}{self._scope}"

    def _text(self, order):
        token = self._token()
        return f"{order}#{token} I keep bee{token} {prose(40, token)}"

    def _adopt(self, thread_id, inherited=()):
        self.threads[thread_id] = Told(self._scope, acknowledged=list(inherited))
        self.rpc("thread/subscribe", thread_id=thread_id, after=0)

    def _turn(self, thread, *orders):
        for order in orders:
            self._start(thread, order)
        self._see_through(thread.id)

    def _start(self, thread, order, **more):
        self._send("turn/start", {"thread_id": thread.id, "text": self._text(order), **more})

    def _send(self, method, params):
        params = {"idempotency_key": self._token()} | params
        self.unanswered = (method, params)
        answer, told = self.rpc(method, **params), self.threads[params["thread_id"]]
        self.unanswered = None
        if method == "thread/append":
            texts = [message["content"] for message in params["messages"]]
            told.acknowledged += zip(answer["message_ids"], texts, strict=True)
        else:
            text = params.get("text") or params["content"][0]["text"]
            told.acknowledged.append((answer["message_id"], text))
            told.turns += [answer["turn_id"]] * (answer["turn_id"] not in told.turns)
            if "options" in params:
                self.seeds[answer["turn_id"]] = params["options"]["seed"]

    def _see_through(self, thread_id):
        """Serve the thread's calls and approvals until its turns have ended."""
        told, rpc = self.threads[thread_id], self.rpc
        while told.turns:
            seen = len(rpc.events)
            state = rpc("thread/get", thread_id=thread_id)
            if not state["running_turn"] and not state["queue"]:
                told.endings[told.turns[0]] = rpc("turn/wait", turn_id=told.turns[0])
                told.turns.pop(0)
                continue
            for pending in state["pending_approvals"]:
                rpc("approval/respond", approval_id=pending["approval_id"], allow=True)
            for pending in state["pending_calls"]:
                self._serve(told, pending)
            while len(rpc.events) == seen:
                rpc.read()

    def _serve(self, told, pending):
        call_id, mark = pending["call_id"], pending["arguments"]["path"]
        # One that is claimed was claimed here, whether or not the answer to that arrived.
        if not pending["claimed"] and self.rpc("tool/claim", call_id=call_id)["claimed"]:
            self.runs[mark] += 1
        try:
            self.rpc("tool/respond", call_id=call_id, output=f"output of {mark}")
        except RpcError as error:  # A turn that fails cancels its sub-agents, and their calls.
            if not (self.turns_may_fail and pending["subagent_id"] and error.kind == "conflict"):
                raise
        if not pending["subagent_id"]:
            told.outputs[call_id] = f"output of {mark}"
