"""What small models do: copy their notes, loop, and keep a turn waiting."""

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessiond.config.resolve import resolve_agent
from sessiond.config.settings import Settings
from sessiond.core.memories import Note
from sessiond.core.usage import Usage
from sessiond.prompt.echoes import EchoFilter, echoes_of
from sessiond.providers.local.priority import Priority
from sessiond.providers.loops import LoopGuard, RepeatingReply
from sessiond.providers.types import Listener, Reply
from tests.support.provider import say
from tests.support.samples import user

LINE = '- On 2024-02-03 I told you: "My sister Ana lives in Cusco"'
NOTE = f"<recall>\nBackground from earlier conversations:\n{LINE}\n</recall>"
CITIES = [f"{name}ville" for name in "QWERTYUIOPASDF"]


class Collected(Listener):
    def __init__(self):
        self.shown = ""

    def text(self, piece):
        self.shown += piece


def asked_with_a_note(rpc, provider, *replies):
    rpc.thread().append([user("My sister Ana lives in Cusco", created_at="2024-02-03T12:00:00Z")])
    provider.script(*(say(*reply) for reply in replies))
    thread = rpc.thread().watched()
    ended = thread.turn("Where does my sister live?")
    assert provider.log[0]["messages"][-1]["content"].endswith(
        f"{NOTE}\n\nWhere does my sister live?"
    )
    return thread, ended


@pytest.mark.parametrize(
    "echo", [NOTE, f"{LINE}\n", "<sent>It is now Monday.</sent>", "<memory>\n"], ids=str.split
)
def test_a_copy_of_a_note_is_neither_shown_nor_stored(provider, rpc, echo):
    thread, ended = asked_with_a_note(rpc, provider, f"{echo}\nIn Cusco.")
    shown = "".join(event["text"] for event in rpc.events if event["type"] == "text.delta")
    assert shown == ended["text"] == thread.texts()[-1] == "In Cusco."
    assert "copied a note" in ended["warnings"][0]


@pytest.mark.parametrize("echo", [NOTE, NOTE[:40], "My sister Ana lives in Cusco"])
def test_a_reply_that_is_only_a_copy_is_asked_for_again(provider, rpc, echo):
    thread, ended = asked_with_a_note(rpc, provider, echo, "In Cusco.")
    replies = [message["text"] for message in thread.messages() if message["role"] == "assistant"]
    assert replies == [ended["text"]] == ["In Cusco."]
    assert provider.raw[1].startswith(provider.raw[0][:-2])
    assert len(thread("usage/calls")["calls"]) == 2


def test_a_note_can_go_without_the_tags_that_small_models_copy(daemon, provider):
    rpc = daemon.start(lab={"fence_notes": False, "timestamps": False})
    rpc.thread().append([user("My sister Ana lives in Cusco", created_at="2024-02-03T12:00:00Z")])
    note = 'For background, on 2024-02-03 I told you: "My sister Ana lives in Cusco"'
    provider.script(f"{note}\nIn Cusco.")
    assert rpc.thread().turn("Where does my sister live?")["text"] == "In Cusco."
    assert provider.last()["messages"][-1]["content"] == f"{note}\n\nWhere does my sister live?"


def test_a_reply_that_only_looks_like_a_note_is_untouched(provider, rpc):
    reply = (
        "On 2024-02-03 I told you: it is Cusco. Use the <recall> element, or <sent>yes</sent>, or"
        "\n<memory>\n4</memory> <re"
    )
    _, ended = asked_with_a_note(rpc, provider, reply)
    assert (ended["text"], ended["warnings"]) == (reply, [])


pieces = st.sampled_from([NOTE, LINE, "<recall>", "</recall>", "<", "- ", "On ", "Yes.", "\n"])


@given(st.lists(pieces, max_size=8).map("".join), st.integers(1, 30))
def test_echoes_are_removed_the_same_however_the_reply_is_cut(text, size):
    def filtered(size):
        echoes = EchoFilter(inner := Collected(), echoes_of([Note(0, NOTE, 0, (), 0)], False, ""))
        for at in range(0, len(text), size):
            echoes.text(text[at : at + size])
        assert echoes.finish(Reply(text, (), False, False, Usage())).text == inner.shown
        return inner.shown

    assert filtered(size) == filtered(10_000) and LINE not in filtered(size)


@pytest.mark.parametrize("stop_loops", [False, True])
@pytest.mark.parametrize(
    ("start", "loop"),
    [
        ("Names:\n1. Bubbles\n2. Goldfish", "".join(f"\n{n}. Goldfish" for n in range(3, 40))),
        ("Try bat, hat, mat,", " hat, mat," * 20),
        ("It is sunny. It is warm.", " It is warm." * 20),
    ],
    ids=["numbered", "commas", "sentences"],
)
def test_a_looping_reply_is_ended_where_it_began_to_repeat(
    daemon, provider, stop_loops, start, loop
):
    provider.script(say(*(start + loop)))
    ended = daemon.start(lab={"stop_loops": stop_loops}).thread().turn()
    assert ended["status"] == "completed" and bool(ended["warnings"]) == stop_loops
    assert ended["text"] == (start if stop_loops else start + loop)


def test_a_looping_reply_is_ended_though_no_more_of_it_comes(daemon, provider):
    silence = [provider.gate()] * 2  # Longer than the test waits for an answer.
    provider.script(say("Go on. " * 20, *silence))
    ended = daemon.start(lab={"stop_loops": True}).thread().turn()
    assert (ended["status"], ended["text"]) == ("completed", "Go on.")


@pytest.mark.parametrize(
    "text",
    [
        ", ".join(f"{number} kg" for number in range(5, 100, 5)),
        "".join(f"{at}. {bit == '1'}\n" for at, bit in enumerate("1011001011100101", 1)),
        "\n".join(["Cities:", *CITIES, "Sorted:", *sorted(CITIES)]),
        "```\n" + "pass\n" * 40 + "```",
        "word " * 20_000,
    ],
    ids=["weights", "answers", "sorted", "code", "endless"],
)
def test_what_repeats_for_a_reason_is_no_loop(text):
    guard = LoopGuard(inner := Collected())
    for at in range(0, len(text), 3):
        guard.text(text[at : at + 3])
    guard.release()
    assert inner.shown == text


items = st.sampled_from(["1. Yes\n", "2. Yes\n", "No, ", "}\n", "0, ", "```\n", "New. ", "\n"])


@given(st.lists(items, max_size=14).map("".join), st.integers(1, 9))
def test_a_reply_that_is_not_ended_as_a_loop_comes_through_whole(text, size):
    guard = LoopGuard(inner := Collected())
    try:
        for at in range(0, len(text), size):
            guard.text(text[at : at + size])
    except RepeatingReply:
        assert text.startswith(inner.shown) and len(inner.shown) < len(text)
    else:
        guard.release()
        assert inner.shown == text


async def test_background_work_gives_way_to_a_turn_and_begins_again():
    priority, happened = Priority(), []
    has_begun, may_end = anyio.Event(), anyio.Event()

    async def extraction():
        happened.append("extraction begins")
        has_begun.set()
        await may_end.wait()
        happened.append("extraction ends")

    async def turn():
        await anyio.wait_all_tasks_blocked()
        may_end.set()
        await anyio.wait_all_tasks_blocked()
        happened.append("turn")

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(priority.background, extraction)
        await has_begun.wait()
        await priority.urgent(turn)
    assert happened == ["extraction begins", "turn", "extraction begins", "extraction ends"]


@pytest.mark.parametrize(("size", "learns"), [("135M", False), ("360M", False), ("1.7B", True)])
def test_an_embedded_model_learns_unless_it_is_known_to_be_too_small(size, learns):
    agent = resolve_agent(Settings(), "default", f"local/HuggingFaceTB/SmolLM2-{size}-Instruct")
    assert (agent.memory.extract, agent.context.compaction_method) == (learns, "trim")
