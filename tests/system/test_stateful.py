"""Random sequences of calls, against a reference that is only lists."""

import itertools
import json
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
from tests.support.provider import say
from tests.support.samples import without_riders

NUMBERS = itertools.count()
picks = st.integers(0, 1000)


@dataclass
class Reference:
    id: str
    identity: str
    branch: list = field(default_factory=list)
    """Each message's id and text."""
    folds: list = field(default_factory=list)
    """How many messages each compaction that still stands has folded."""
    earlier: list = field(default_factory=list)
    """The branch and folds, as they were before each change to the folds."""
    sealed: dict = field(default_factory=dict)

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


class Host(RuleBasedStateMachine):
    threads, memories = Bundle("threads"), Bundle("memories")

    def __init__(self, daemon, provider):
        super().__init__()
        self.daemon, self.provider, self.rpc = daemon, provider, daemon.connect()
        self.identities = [f"person{next(NUMBERS)}" for _ in range(2)]
        self.alive, self.owners, self.facts, self.forgotten = {}, {}, {}, set()

    @initialize(target=threads)
    def begin(self):
        return multiple(*map(self.create, (0, 1)))

    @rule(target=threads, who=st.integers(0, 1))
    def create(self, who):
        identity = self.identities[who]
        made = self._adopt(Reference(self.rpc.thread(identity=identity).id, identity))
        self.turn(made, 0)
        return made

    @rule(thread=threads, pick=picks)
    def turn(self, thread, pick):
        """It asks about someone's word, which recall may find only for that identity."""
        topic = list(self.owners)[pick % len(self.owners)] if self.owners else ""
        text, reply = self._text(thread.identity), self._text(thread.identity)
        self.provider.script(reply)
        accepted = self._on(thread)("turn/start", text=f"{text} about{topic[4:]}")
        assert self.rpc("turn/wait", turn_id=accepted["turn_id"])["text"] == reply
        self._check_request(thread)
        self._grow(thread, f"{text} about{topic[4:]}", reply)

    @rule(thread=threads, has_begun=st.booleans())
    def cancel(self, thread, has_begun):
        gate, calls = self.provider.gate(), self._on(thread).watched()
        said = [self._text(thread.identity) for _ in range(1 + has_begun)]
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
        return self._adopt(Reference(made, thread.identity, branch, folds[-1:]))

    @rule(target=memories, who=st.integers(0, 1))
    def remember(self, who):
        identity = self.identities[who]
        text = self._text(identity, filler=0)
        memory_id = self.rpc("memory/add", identity=identity, text=text)["memory_id"]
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

    @invariant()
    def the_daemon_agrees(self):
        for identity in self.identities:
            listed = self.rpc("thread/list", identity=identity)["threads"]
            own = {id for id, thread in self.alive.items() if thread.identity == identity}
            assert {each["thread_id"] for each in listed} == own
            known = self.rpc("memory/list", identity=identity)["memories"]
            facts = [text for owner, text in self.facts.values() if owner == identity]
            assert [memory["text"] for memory in known] == facts
        for thread in self.alive.values():
            assert [(m["id"], m["text"]) for m in self._on(thread).messages()] == thread.branch
            for generation in self._on(thread).generations()[:-1]:
                assert thread.sealed.setdefault(generation["number"], generation) == generation

    def _check_request(self, thread):
        request = self.provider.last()
        words = set(re.findall(r"word\d+", json.dumps(request)))
        assert {self.owners[word] for word in words} == {thread.identity}
        assert words.isdisjoint(self.forgotten)
        begun = (re.match(r"word\d+", without_riders(m["content"])) for m in request["messages"])
        unfolded = thread.branch[max(thread.folds, default=0) :]
        assert [found[0] for found in begun if found][:-1] == [t.split()[0] for _, t in unfolded]

    def _grow(self, thread, *texts):
        added = self._on(thread).messages()[len(thread.branch) :]
        assert [message["text"] for message in added] == list(texts)
        thread.branch += [(message["id"], message["text"]) for message in added]

    def _text(self, identity, filler=30):
        number = next(NUMBERS)
        self.owners[f"word{number}"] = identity
        return f"word{number} about{number}" + " the" * filler

    def _adopt(self, thread):
        return self.alive.setdefault(thread.id, thread)

    def _on(self, thread):
        return self.rpc.on(thread.id)


def test_the_daemon_behaves_like_the_reference(daemon, provider):
    daemon.start(database={"synchronous": "normal"})
    chosen = settings(max_examples=4, stateful_step_count=30, parent=settings.default)
    run_state_machine_as_test(lambda: Host(daemon, provider), settings=chosen)
    assert integrity.examine(daemon.database, thorough=True).problems == []
