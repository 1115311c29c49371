"""Random sequences of calls, against a reference that is only lists."""

import base64
import itertools
import json
import os
import re
from dataclasses import dataclass, field

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    consumes,
    initialize,
    invariant,
    multiple,
    rule,
    run_state_machine_as_test,
)

from sessiond.store.sqlite import integrity
from tests.support.agent_work import file_text, is_cleared, rounds
from tests.support.pictures import file_part
from tests.support.provider import say, use
from tests.support.samples import user, without_riders
from tests.support.web import WEATHER, Web, result

EXAMPLES = int(os.environ.get("MODEL_EXAMPLES", 4))
NUMBERS = itertools.count()
picks = st.integers(0, 1000)
PLACES = [(None, False), ("a", False), ("a", True), ("b", False)]
"""A scope, and whether it is isolated."""
options = st.dictionaries(st.sampled_from(["temperature", "top_p"]), st.sampled_from([None, 0, 1]))


def plain(message):
    content = message["content"] or ""
    texts = [content] if isinstance(content, str) else [part["text"] for part in content]
    return without_riders("".join(texts))


@dataclass
class Reference:
    id: str
    identity: str
    place: tuple
    options: dict = field(default_factory=dict)
    branch: list = field(default_factory=list)
    """Each message's id and text."""
    folds: list = field(default_factory=list)
    """How many messages each compaction that still stands has folded."""
    earlier: list = field(default_factory=list)
    """The branch and folds, as they were before each change to the folds."""
    sealed: dict = field(default_factory=dict)

    def sees(self, identity, scope):
        own, is_isolated = self.place
        return identity == self.identity and (scope == own or not (scope or is_isolated))

    def seal(self):
        self.earlier.append((list(self.branch), list(self.folds)))

    def cut_at(self, pick):
        """Any message that was ever on its branch, with the branch and folds that lead to it."""
        states = [*self.earlier, (self.branch, self.folds)]
        known = list(dict.fromkeys(message for branch, _ in states for message in branch))
        message = known[pick % len(known)]
        branch, folds = next(state for state in reversed(states) if message in state[0])
        length = branch.index(message) + 1
        return message[0], branch[:length], [end for end in folds if end <= length]


@dataclass
class Chat:
    """An HTTP client's conversation."""

    history: list = field(default_factory=list)
    thread_id: str | None = None
    key: str | None = None
    """That of its last request."""
    folded: int = 0
    """How many of its messages may be in a summary."""


class Host(RuleBasedStateMachine):
    threads, memories, chats = Bundle("threads"), Bundle("memories"), Bundle("chats")

    def __init__(self, daemon, provider):
        super().__init__()
        self.daemon, self.provider, self.rpc = daemon, provider, daemon.connect()
        self.identities = [f"person{next(NUMBERS)}" for _ in range(2)]
        self.alive, self.owners, self.facts, self.forgotten = {}, {}, {}, set()
        self.files, self.conversations = {}, []
        self.rpc("daemon/listen")
        self.web = Web(self.rpc, app=f"app{next(NUMBERS)}", identity=f"guest{next(NUMBERS)}")

    def teardown(self):
        self.web.http.close()

    @initialize(target=threads)
    def begin(self):
        return multiple(
            self.create(0, PLACES[1]), self.create(0, PLACES[0]), self.create(1, PLACES[0])
        )

    @initialize(target=chats)
    def begin_chatting(self):
        return self.open_chat()

    @rule(target=threads, who=st.integers(0, 1), place=st.sampled_from(PLACES))
    def create(self, who, place):
        identity = self.identities[who]
        made = self.rpc.thread(identity=identity, scope=place[0], isolated=place[1])
        self.turn(self._adopt(Reference(made.id, identity, place)), 0, {}, False)
        return self.alive[made.id]

    @rule(thread=threads, chosen=options)
    def choose_options(self, thread, chosen):
        self._on(thread)("thread/update", options=chosen)
        thread.options = chosen

    @rule(thread=threads, pick=picks, chosen=options, has_file=st.booleans())
    def turn(self, thread, pick, chosen, has_file):
        """It asks about someone's word, which recall may find only if that is in its sight."""
        topic = list(self.owners)[pick % len(self.owners)] if self.owners else ""
        text, reply = f"{self._said_in(thread)} about{topic[4:]}", self._said_in(thread)
        content = [{"type": "text", "text": text}]
        if has_file:
            self.files[text] = f"file{next(NUMBERS)}."
            content.append(file_part("notes.txt", self.files[text].encode()))
        self.provider.script(reply)
        accepted = self._on(thread)("turn/start", content=content, options=chosen)
        assert self.rpc("turn/wait", turn_id=accepted["turn_id"])["text"] == reply
        self._grow(thread, text, reply)
        self._check_request(thread, thread.options | chosen)
        sight = {"identity": thread.identity, "scope": thread.place[0], "isolated": thread.place[1]}
        hits = self.rpc("history/search", query=f"{topic} ", **sight)["hits"]
        assert all(thread.sees(*self.owners[hit["text"].split()[0]]) for hit in hits)

    @rule(thread=threads, restarts=st.booleans())
    def clear(self, thread, restarts):
        """It works in a fork, which it deletes, since the reference cannot foresee a clearing."""
        fork = self.rpc.on(self._on(thread)("thread/fork")["thread_id"])
        fork.append([user("Read them"), *rounds(7, words=2500)])
        self.daemon.clock.skip(2)
        assert fork.turn("Go on")["status"] == "completed"
        sent = self.provider.last()
        assert is_cleared(sent) == [True] * 2 + [False] * 5
        stored = [m for m in fork.messages() if m["role"] == "tool"]
        assert [m["text"] for m in stored] == [file_text(n, 2500) for n in range(7)]
        assert all(f"history id {m['id']}" in json.dumps(sent) for m in stored[:2])
        if restarts:
            self.restart()
        fork = self.rpc.on(fork)
        assert fork.request()["messages"][:-1] == sent["messages"]
        fork("thread/uncompact")
        assert is_cleared(fork.request()) == [False] * 7
        fork("thread/delete")

    @rule(target=chats)
    def open_chat(self):
        self.conversations.append(chat := Chat())
        self.chat(chat, False, False)
        return chat

    @rule(chat=chats, has_key=st.booleans(), calls=st.booleans())
    def chat(self, chat, has_key, calls):
        """It hands in a result if it owes one. So any other step may come before that."""
        owed = chat.history[-1].get("tool_calls", ()) if chat.history else ()
        said = f"said{next(NUMBERS)}"
        chat.history += [result(call, said) for call in owed] or [user(said)]
        self._send(chat, has_key, calls)

    @rule(chat=chats, pick=picks, has_key=st.booleans(), is_same=st.booleans())
    def edit_or_regenerate(self, chat, pick, has_key, is_same):
        """Not the first message, as that would look like a new chat."""
        if places := [n for n, each in enumerate(chat.history) if n and each["role"] == "user"]:
            del chat.history[places[pick % len(places)] + 1 :]
            if not is_same:
                chat.history[-1] = user(f"said{next(NUMBERS)}")
            self._send(chat, has_key, False)

    @rule(chat=chats)
    def retry(self, chat):
        if chat.key or len(chat.history) > 2:
            calls = len(self.provider.requests())
            headers = (
                {"idempotency-key": chat.key} if chat.key else {"x-stainless-retry-count": "1"}
            )
            assert self._post(chat, chat.history[:-1], headers) == chat.history[-1]
            assert len(self.provider.requests()) == calls

    @rule(chat=chats)
    def compact_chat(self, chat):
        if not chat.history[-1].get("tool_calls"):
            self.rpc.on(chat.thread_id).compact(keep_recent_tokens=0)
            chat.folded = max(chat.folded, len(chat.history))

    @rule(thread=threads, has_begun=st.booleans())
    def cancel(self, thread, has_begun):
        gate, calls = self.provider.gate(), self._on(thread).watched()
        said = [self._said_in(thread) for _ in range(1 + has_begun)]
        self.provider.script(say(*said[1:], gate))
        turn_id = calls.start(said[0])
        gate.reached()
        if has_begun:
            self.rpc.event("text.delta", turn_id=turn_id)
        assert self.rpc("turn/cancel", turn_id=turn_id)["status"] == "cancelled"
        gate.set()
        self._grow(thread, *said)

    @rule(thread=threads, keep=st.sampled_from([0, 150]))
    def compact(self, thread, keep):
        if receipt := self._on(thread).compact(keep_recent_tokens=keep)["receipt"]:
            end = [id for id, _ in thread.branch].index(receipt["folded"]["last_message_id"]) + 1
            assert end > max(thread.folds, default=0)
            thread.seal()
            thread.folds.append(end)

    @rule(thread=threads)
    def undo(self, thread):
        if thread.folds:
            self._on(thread)("thread/uncompact")
            thread.seal()
            thread.folds.pop()
        else:
            assert self._on(thread).error("thread/uncompact").kind == "conflict"

    @rule(thread=threads, pick=picks)
    def rewind(self, thread, pick):
        message_id, branch, folds = thread.cut_at(pick)
        self._on(thread)("thread/rewind", message_id=message_id)
        thread.seal()
        thread.branch, thread.folds = branch, folds

    @rule(target=threads, thread=threads, pick=picks)
    def fork(self, thread, pick):
        message_id, branch, folds = thread.cut_at(pick)
        made = self._on(thread)("thread/fork", message_id=message_id)["thread_id"]
        return self._adopt(
            Reference(made, thread.identity, thread.place, thread.options, branch, folds[-1:])
        )

    @rule(target=memories, who=st.integers(0, 1), scope=st.sampled_from([None, "a", "b"]))
    def remember(self, who, scope):
        identity = self.identities[who]
        text = self._text(identity, scope, filler=0)
        memory_id = self.rpc("memory/add", identity=identity, text=text, scope=scope)["memory_id"]
        self.facts[memory_id] = (identity, text)
        return memory_id

    @rule(memory_id=consumes(memories))
    def forget(self, memory_id):
        self.rpc("memory/forget", memory_id=memory_id)
        self.forgotten.add(self.facts.pop(memory_id)[1].split()[0])

    @rule(thread=consumes(threads))
    def delete(self, thread):
        self._on(self.alive.pop(thread.id))("thread/delete")
        assert self._on(thread).error("thread/read").kind == "not_found"

    @rule()
    def restart(self):
        self.rpc = self.daemon.restart()
        self.rpc("daemon/listen")
        self.web.follow(self.rpc)

    @invariant()
    def the_daemon_agrees(self):
        for identity in self.identities:
            listed = self.rpc("thread/list", identity=identity)["threads"]
            own = {id for id, thread in self.alive.items() if thread.identity == identity}
            assert {each["thread_id"] for each in listed} == own
            for each in listed:
                assert (each["scope"], each["isolated"]) == self.alive[each["thread_id"]].place
            known = self.rpc("memory/list", identity=identity, all_scopes=True)["memories"]
            facts = [text for owner, text in self.facts.values() if owner == identity]
            assert [memory["text"] for memory in known] == facts
        for thread in self.alive.values():
            stored = self._on(thread).messages()
            assert [(m["id"], m["text"]) for m in stored] == thread.branch
            for message in stored:
                files = [self._read(each["attachment_id"]) for each in message["attachments"]]
                assert "".join(files) == self.files.get(message["text"], "")
            for generation in self._on(thread).generations()[:-1]:
                assert thread.sealed.setdefault(generation["number"], generation) == generation

    @invariant()
    def each_chat_has_one_thread_that_holds_its_history(self):
        listed = self.rpc("thread/list", identity=self.web.made["identity"])["threads"]
        assert len(listed) == len(self.conversations)
        for chat in self.conversations:
            stored = self.rpc.on(chat.thread_id).texts()
            assert stored == [each["content"] or "" for each in chat.history]

    def _send(self, chat, has_key, calls):
        reply = f"replied{next(NUMBERS)}"
        self.provider.script(use(("weather", {"city": reply})) if calls else reply)
        chat.key = reply if has_key else None
        answer = self._post(chat, chat.history, {"idempotency-key": reply} if has_key else {})
        assert reply in json.dumps(answer)
        sent = [plain(m) for m in self.provider.last()["messages"]]
        for place in range(min(chat.folded, len(chat.history) - 1), len(chat.history)):
            assert sent[place - len(chat.history)].endswith(chat.history[place]["content"] or "")
        chat.history.append(answer)

    def _post(self, chat, messages, headers):
        answer = self.web.complete(messages, headers, tools=[WEATHER])
        assert answer.status_code == 200, answer.text
        assert chat.thread_id in (None, answer.headers["x-sessiond-thread"])
        chat.thread_id = answer.headers["x-sessiond-thread"]
        return answer.json()["choices"][0]["message"]

    def _read(self, attachment_id):
        data = self.rpc("attachment/read", attachment_id=attachment_id)["data"]
        return base64.b64decode(data).decode()

    def _check_request(self, thread, chosen):
        request = self.provider.last()
        assert all(request.get(name) == chosen.get(name) for name in ("temperature", "top_p"))
        words = set(re.findall(r"word\d+", json.dumps(request)))
        assert all(thread.sees(*self.owners[word]) for word in words)
        assert words.isdisjoint(self.forgotten)
        begun = (re.match(r"word\d+", plain(m)) for m in request["messages"])
        unfolded = thread.branch[max(thread.folds, default=0) : -1]
        assert [found[0] for found in begun if found] == [t.split()[0] for _, t in unfolded]
        assert all(self.files.get(text, "") in json.dumps(request) for _, text in unfolded)

    def _grow(self, thread, *texts):
        added = self._on(thread).messages()[len(thread.branch) :]
        assert [message["text"] for message in added] == list(texts)
        thread.branch += [(message["id"], message["text"]) for message in added]

    def _said_in(self, thread):
        return self._text(thread.identity, thread.place[0])

    def _text(self, identity, scope, filler=30):
        number = next(NUMBERS)
        self.owners[f"word{number}"] = identity, scope
        return f"word{number} about{number}" + " the" * filler

    def _adopt(self, thread):
        return self.alive.setdefault(thread.id, thread)

    def _on(self, thread):
        return self.rpc.on(thread.id)


def test_the_daemon_behaves_like_the_reference(daemon, provider):
    daemon.start(database={"synchronous": "normal"}, lab={"cache_ttl_s": 1})
    chosen = settings(max_examples=EXAMPLES, stateful_step_count=30, parent=settings.default)
    run_state_machine_as_test(lambda: Host(daemon, provider), settings=chosen)
    assert integrity.examine(daemon.database, thorough=True).problems == []
