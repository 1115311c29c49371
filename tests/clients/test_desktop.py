"""The desktop example, offscreen. With SCREENSHOT=FILE it saves the manual's picture."""

import builtins
import os
import re
import sys
import threading
from importlib import import_module
from unittest import mock

import pytest

from sessiond import Client, Thread
from tests.support.provider import Failure, call, say
from tests.support.waiting import eventually

PLAN = "Take the 08:25 from Oslo S. It is in Bergen at 15:08, and Miso can ride in her carrier."
MARKUP = '<b>bold</b> <img src="x.png"> &amp;'


@pytest.fixture(scope="module", autouse=True)
def qt():
    """Only the worker that runs these loads Qt, and without the hook that slows later imports."""
    global chat, Qt, QPoint, QTest, QApplication
    with mock.patch.object(builtins, "__import__", builtins.__import__):
        QApplication = pytest.importorskip("PySide6.QtWidgets", exc_type=ImportError).QApplication
        Qt, QTest = import_module("PySide6.QtCore").Qt, import_module("PySide6.QtTest").QTest
        QPoint = import_module("PySide6.QtCore").QPoint
        chat = import_module("examples.desktop.chat")


@pytest.fixture
def window(daemon, monkeypatch):
    faults = []
    monkeypatch.setattr(sys, "excepthook", lambda *raised: faults.append(raised))
    daemon.start(lab={"context_window": 8192})
    application = QApplication.instance() or QApplication(["chat", "-platform", "offscreen"])
    # Or a window could start a daemon of its own while the test restarts this one.
    monkeypatch.setattr(chat, "Client", lambda **given: Client(**given | {"start": False}))
    yield chat.Window()
    application.closeAllWindows()
    chat.windows.clear()
    assert not faults


def until(check):
    """It holds in every window."""

    def holds():
        QApplication.processEvents()
        return all(map(check, chat.windows))

    eventually(holds)


def enter(field, text):
    until(lambda _: not field.isReadOnly())
    field.setText(text)
    QTest.keyClick(field, Qt.Key.Key_Return)


def listed(items):
    return [items.item(row).text() for row in range(items.count())]


def shows(*lines):
    return lambda window: re.sub("  (Edit|Retry)", "", window.transcript.toPlainText()).endswith(
        "\n".join(lines)
    )


def click(window, link):
    """Click the last link whose target begins so."""
    view = window.transcript

    def find():
        QApplication.processEvents()
        points = (QPoint(x, y) for y in range(view.height(), 0, -4) for x in range(0, 260, 3))
        return next((each for each in points if view.anchorAt(each).startswith(link)), None)

    point = eventually(find)
    QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=point)


def test_two_windows_on_one_thread_stay_in_step(daemon, provider, window):
    rpc, gate = daemon.connect(), provider.gate()
    rpc.thread(app=chat.APP, title="Sourdough timings")
    rpc("memory/add", text="Has a cat called Miso")
    enter(window.fact, "Prefers trains to planes")
    until(lambda each: listed(each.memories)[1:] == ["Prefers trains to planes"])

    provider.script(say(PLAN[:14], gate, PLAN[14:]))
    enter(window.entry, "How do I get to Bergen on Friday?")
    window.send()  # Before the thread exists, which must not make a second.
    until(shows("Assistant", PLAN[:14]))
    window.twin.click()
    other = chat.windows[1]
    until(shows("You", "How do I get to Bergen on Friday?", "Assistant", PLAN[:14]))
    gate.set()
    until(shows("Friday?", "Assistant", PLAN))
    until(lambda each: listed(each.threads)[1:] == ["Sourdough timings"])

    copy = call("copy_to_clipboard", {"text": "Fri 08:25 Oslo S to Bergen, arrives 15:08"})
    provider.script(say("I'll copy it.", copy, finish="tool_calls"), MARKUP)
    enter(other.entry, "Copy that for me")
    until(lambda each: each.approval.isVisible() and "Oslo S" in each.question.toPlainText())
    until(lambda each: "of 8,192 tokens" in each.meter.text() and each.meter.value() > 0)
    daemon.restart()
    chat.windows.pop().close()  # It began the turn, so the one that is left must run the tool.
    window.allow.click()
    until(shows(MARKUP))
    window.twin.click()
    other = chat.windows[1]
    until(shows("[uses copy_to_clipboard]", "Assistant", MARKUP))
    until(lambda each: not each.approval.isVisible() and not each.stop.isEnabled())
    assert QApplication.clipboard().text().startswith("Fri 08:25")
    assert window.transcript.toPlainText() == other.transcript.toPlainText()
    assert window.transcript.toPlainText().count(PLAN) == 1

    provider.script(say("Half", provider.gate()))
    enter(window.entry, "And back?")
    until(lambda each: shows("Half")(each) and each.stop.isEnabled())
    other.stop.click()
    until(shows("And back?", "Assistant", "Half", "[interrupted]"))

    provider.script(Failure(401))
    enter(window.entry, "Why?")
    until(lambda each: "401" in each.statusBar().currentMessage())

    window.memories.setCurrentRow(0)
    window.forget.click()
    thread = daemon.connect().on(window.thread_id)
    eventually(lambda: len(thread.rpc("memory/list")["memories"]) == 1)
    thread("thread/rewind", message_id=thread.messages()[1]["id"])
    until(lambda each: shows(PLAN)(each) and listed(each.memories) == ["Prefers trains to planes"])
    thread("thread/delete")
    until(lambda each: not each.transcript.toPlainText() and len(listed(each.threads)) == 1)
    window.threads.setCurrentRow(0)
    assert window.thread_id and not other.thread_id

    other.thread_id = thread.id
    enter(other.entry, "A message that is refused is not lost")
    until(lambda _: "no thread" in other.statusBar().currentMessage())
    until(lambda each: not each.entry.isReadOnly())
    assert other.entry.text().endswith("not lost")


def test_a_window_has_projects_titles_and_versions(daemon, provider, window):
    rpc = daemon.connect()
    rpc.thread(app=chat.APP, title="Sourdough timings")
    rpc.thread(app=chat.APP, title="Packing list", scope="Norway trip")
    rpc("memory/add", text="Has a cat called Miso")
    until(lambda each: each.projects.count() == 2)
    window.projects.setCurrentIndex(1)
    enter(window.fact, "Prefers trains to planes")
    until(lambda each: len(listed(each.memories)) == 2)

    provider.script("Fly.", PLAN, "The night train leaves at 23:03.")
    provider.script("Friday train to Bergen", model="small")
    enter(window.entry, "How do I get to Bergen?")
    until(lambda each: listed(each.threads) == ["Friday train to Bergen", "Packing list"])
    click(window, "edit")
    assert window.entry.text() == "How do I get to Bergen?"
    enter(window.entry, "How do I get to Bergen on Friday?")
    until(shows("You  ‹  2/2  ›", "How do I get to Bergen on Friday?", "Assistant", PLAN))
    until(lambda each: not each.stop.isEnabled())
    click(window, "retry")
    until(shows("Assistant  ‹  2/2  ›", "The night train leaves at 23:03."))
    click(window, "switch")
    until(shows("Assistant  ‹  1/2  ›", PLAN))

    provider.script(
        say(
            "I'll copy it.",
            call("copy_to_clipboard", {"text": "Fri 08:25 Oslo S to Bergen"}),
            finish="tool_calls",
        )
    )
    enter(window.entry, "Copy that for me")
    until(lambda each: each.approval.isVisible() and listed(each.threads)[0].startswith("Asks: "))
    if file := os.environ.get("SCREENSHOT"):
        window.grab().save(file)
    window.projects.setCurrentIndex(0)
    until(lambda each: listed(each.threads) == ["Sourdough timings"] and each.memories.count() == 1)


@pytest.mark.parametrize("step", ["update", "read", "context", "watch"])
def test_a_window_leaves_a_thread_that_is_deleted_while_it_loads(daemon, window, monkeypatch, step):
    thread, load = daemon.connect().thread(app=chat.APP), getattr(Thread, step)
    thread("thread/append", messages=[{"role": "user", "content": "Soon gone"}])

    def deleting_first(*arguments, **named):
        if threading.current_thread().daemon:  # The follower, and not the window's worker.
            thread("thread/delete")
        return load(*arguments, **named)

    monkeypatch.setattr(Thread, step, deleting_first)
    window.open(thread.id)
    until(lambda each: not each.thread_id and not each.transcript.toPlainText())


def test_a_window_says_why_a_first_turn_failed_before_it_had_loaded(daemon, provider, window):
    provider.script(Failure(401))
    (thread := daemon.connect().thread(app=chat.APP)).turn()
    window.open(thread.id)
    until(lambda each: shows("You", "hi")(each) and "401" in each.statusBar().currentMessage())


def test_a_thread_that_is_left_while_it_loads_is_not_followed(daemon, window, monkeypatch):
    read, loading, left = Thread.read, [], threading.Event()

    def slow(self):
        loading.append(threading.current_thread())
        assert left.wait(20)
        return read(self)

    monkeypatch.setattr(Thread, "read", slow)
    rpc = daemon.connect()
    window.open(rpc.thread(app=chat.APP).id)
    (follower,) = eventually(lambda: loading)
    window.close()
    left.set()
    eventually(lambda: not follower.is_alive())
