"""A Qt chat window on sessiond. Run it with `python examples/desktop/chat.py`.

A window shows only what the daemon tells it, even of its own messages, so any number of windows
stay in step. The client blocks, so it is used on other threads, which hand their results to Qt's.
"""

import json
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from math import inf
from typing import Any

from PySide6 import QtWidgets as W
from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QCloseEvent, QFont, QTextBlockFormat, QTextCharFormat, QTextCursor

from sessiond import Client, Event, NotFound, SessiondError, events

APP = "desktop-example"
AGENT = {"tools": {"permissions": {"copy_to_clipboard": "ask"}}}
NO_PROJECT = "No project"
STATUSES = {"running": "… ", "needs_approval": "Asks: ", "failed": "Failed: "}
ID = Qt.ItemDataRole.UserRole

Links = Sequence[tuple[str, str]]


def links_of(message: Any) -> Links:
    """Return what stands beside a speaker's name, such as "2/3" and "Edit", with each target."""
    links = []
    if len(ids := message.sibling_ids) > 1:
        at = ids.index(message.id)
        before, after = ["", *(f"switch:{each}" for each in ids), ""][at : at + 3 : 2]
        links += [("‹", before), (f"{at + 1}/{len(ids)}", ""), ("›", after)]
    if action := {"human": "Edit", "model": "Retry"}.get(message.author):
        links.append((action, f"{action.lower()}:{message.id}"))
    return links


class Transcript(W.QTextBrowser):
    """Text goes in by `insertText` alone, so nothing that a model writes is taken for markup."""

    def __init__(self) -> None:
        super().__init__(openLinks=False, placeholderText="Ask something to begin.")
        self.document().setDocumentMargin(14)
        self.reset([])

    def reset(self, messages: list[Any]) -> None:
        self.clear()
        self.texts: dict[str, str] = {}
        self._draft_at: int | None = None
        for message in messages:
            self.add(message)

    def add(self, message: Any) -> None:
        self.drop_draft()
        if message.id not in self.texts and message.role != "tool":
            self.texts[message.id] = message.text
            notes = [f"[uses {call.name}]" for call in message.tool_calls]
            lines = [message.text, *notes, "[interrupted]" * message.interrupted]
            speaker = {"human": "You", "model": "Assistant"}.get(message.author, "Note")
            self._write("\n".join(filter(None, lines)), speaker, links_of(message))

    def stream(self, text: str) -> None:
        if is_first := self._draft_at is None:
            self._draft_at = self.document().characterCount() - 1
        self._write(text, "Assistant" if is_first else None)

    def drop_draft(self) -> None:
        if self._draft_at is not None:
            cursor = QTextCursor(self.document())
            cursor.setPosition(self._draft_at)
            cursor.movePosition(cursor.MoveOperation.End, cursor.MoveMode.KeepAnchor)
            cursor.removeSelectedText()
            self._draft_at = None

    def _write(self, text: str, speaker: str | None, links: Links = ()) -> None:
        bar, cursor = self.verticalScrollBar(), QTextCursor(self.document())
        was_at_end = bar.value() == bar.maximum()
        cursor.movePosition(cursor.MoveOperation.End)
        if speaker:
            spaced, bold = QTextBlockFormat(), QTextCharFormat()
            spaced.setTopMargin(12)
            bold.setFontWeight(QFont.Weight.Bold)
            if not cursor.atStart():
                cursor.insertBlock(spaced)
            cursor.insertText(speaker, bold)
            for label, target in links:
                link = QTextCharFormat()
                link.setAnchor(bool(target))
                link.setAnchorHref(target)
                link.setForeground(self.palette().link() if target else self.palette().dark())
                cursor.insertText(f"  {label}", link)
            cursor.insertBlock(QTextBlockFormat())
        cursor.insertText(text, QTextCharFormat())
        if was_at_end:
            bar.setValue(bar.maximum())


class Window(W.QMainWindow):
    posted = Signal(object, object)

    def __init__(self) -> None:
        super().__init__(windowTitle="sessiond chat", size=QSize(900, 440))
        self.host = Client(start=True, reconnect_s=inf)
        self.worker = ThreadPoolExecutor(1)  # One, so that requests keep their order.
        self.view, self.is_open = None, True
        self.thread_id = self.turn_id = self.approval_id = self.editing = ""
        self.scope: str | None = None
        self.posted.connect(self.apply)
        windows.append(self)
        self.lay_out()
        self.work(lambda: self.host.define_agent(APP, "default", AGENT))
        threading.Thread(target=self.attempt, args=(self.follow_list,), daemon=True).start()

    def lay_out(self) -> None:
        self.threads, self.memories = W.QListWidget(), W.QListWidget(wordWrap=True)
        for items in (self.threads, self.memories):
            items.setSpacing(3)
            items.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.threads.currentItemChanged.connect(lambda item: item and self.open(item.data(ID)))
        self.transcript, self.meter = Transcript(), W.QProgressBar()
        self.transcript.anchorClicked.connect(
            lambda url: self.follow_link(url.scheme(), url.path())
        )
        self.projects = W.QComboBox(editable=True, toolTip="Type a name to begin a project")
        self.projects.addItem(NO_PROJECT)
        self.projects.currentIndexChanged.connect(self.open_project)
        self.entry = W.QLineEdit(placeholderText="Message", returnPressed=self.send)
        self.entry.textChanged.connect(self.stop_editing_if_empty)
        self.entry.setMaxLength(2**30)  # Or Qt would cut a long paste short.
        self.fact = W.QLineEdit(placeholderText="Remember that…", returnPressed=self.remember)
        self.question = W.QPlainTextEdit(readOnly=True)
        self.allow = button("Allow", lambda: self.decide(True))
        self.deny = button("Deny", lambda: self.decide(False))
        self.approval = row(self.question, column(self.allow, self.deny))
        self.approval.setFixedHeight(72)
        self.stop = button("Stop", lambda: self.work(partial(self.host.cancel_turn, self.turn_id)))
        self.forget = button("Forget", self.forget_selected)
        self.twin = button("New window", self.open_twin)
        new = row(button("New chat", lambda: self.open("")), self.twin)
        typing = row(self.entry, button("Send", self.send), self.stop)
        panes = W.QSplitter(childrenCollapsible=False, handleWidth=10)
        panes.addWidget(column(self.projects, self.threads, new))
        panes.addWidget(column(self.meter, self.transcript, self.approval, typing))
        panes.addWidget(column(W.QLabel("Memories"), self.memories, self.fact, self.forget))
        panes.setSizes([200, 500, 200])
        panes.setStretchFactor(1, 1)
        self.setCentralWidget(panes)
        self.setContentsMargins(10, 10, 10, 0)
        self.statusBar()
        self.clear()
        self.entry.setFocus()
        self.show()

    # What the user does.

    def open(self, thread_id: str) -> None:
        old, self.thread_id = self.view, thread_id
        self.view = Client(reconnect_s=inf) if thread_id else None
        if old:
            old.close()  # Which ends its watch.
        self.clear()
        if self.view:
            self.work(lambda: self.host.thread(thread_id).update(tools=[self.copy_to_clipboard]))
            follow = partial(self.follow_thread, self.view, thread_id)
            threading.Thread(target=self.attempt, args=(follow, self.view), daemon=True).start()
        else:
            self.threads.setCurrentRow(-1)

    def open_twin(self) -> None:
        twin = Window()
        twin.show_projects({self.scope})
        twin.projects.setCurrentIndex(twin.projects.findText(self.scope or NO_PROJECT))
        twin.open(self.thread_id)

    def open_project(self, index: int) -> None:
        self.scope = self.projects.itemText(index) if index else None
        self.open("")
        self.work(self.fetch_threads, self.fetch_memories)

    def follow_link(self, action: str, message_id: str) -> None:
        if action == "edit":
            self.editing = message_id
            self.entry.setText(self.transcript.texts[message_id])
            self.entry.setFocus()
            self.statusBar().showMessage("Editing. Empty the box to give up.")
        else:
            method = {"switch": "thread/switch", "retry": "turn/regenerate"}[action]
            self.work(
                partial(self.host.call, method, thread_id=self.thread_id, message_id=message_id)
            )

    def stop_editing_if_empty(self, text: str) -> None:
        if self.editing and not text:
            self.editing = ""
            self.statusBar().clearMessage()

    def send(self) -> None:
        def begin() -> None:
            thread = self.host.thread(thread_id)
            if not thread_id:
                tools = [self.copy_to_clipboard]
                thread = self.host.create_thread(app=APP, scope=scope, auto_title=True, tools=tools)
                self.post(self.open, thread.id)
            if editing:
                self.host.call("turn/edit", thread_id=thread.id, message_id=editing, text=text)
            else:
                thread.start(text)
            self.post(self.entry.clear)

        text, thread_id = self.entry.text().strip(), self.thread_id
        scope, editing = self.scope, self.editing
        if text and not self.entry.isReadOnly():
            self.entry.setReadOnly(True)  # The text stays until the daemon has stored it.
            self.statusBar().clearMessage()
            self.work(begin, partial(self.post, self.entry.setReadOnly, False))

    def decide(self, allow: bool) -> None:
        self.work(partial(self.host.respond_approval, self.approval_id, allow=allow))

    def remember(self) -> None:
        if text := self.fact.text().strip():
            self.fact.clear()
            self.work(partial(self.host.add_memory, text, scope=self.scope))

    def forget_selected(self) -> None:
        for item in self.memories.selectedItems():
            self.work(partial(self.host.forget_memory, item.data(ID)))

    def copy_to_clipboard(self, text: str) -> str:
        """Put text on the user's clipboard."""
        self.post(lambda: W.QApplication.clipboard().setText(text))
        return "Copied."

    def closeEvent(self, event: QCloseEvent) -> None:
        self.open("")
        self.is_open = False
        self.worker.shutdown(wait=False, cancel_futures=True)
        self.host.close()

    # On other threads.

    def work(self, *jobs: Callable[[], object]) -> None:
        for job in jobs:
            self.worker.submit(self.attempt, job)

    def attempt(self, job: Callable[[], object], view: Client | None = None) -> None:
        try:
            job()
        except SessiondError as error:
            if self.is_open:  # Closing ends the jobs with errors, and Qt may be gone by now.
                self.post(self.statusBar().showMessage, str(error), view=view)

    def post(self, update: Callable[..., None], *values: Any, view: Client | None = None) -> None:
        self.posted.emit(partial(update, *values), view)

    def fetch_memories(self) -> None:
        found = self.host.list_memories(scope=self.scope)
        self.post(fill, self.memories, {each.memory_id: each.text for each in found}, "")

    def fetch_threads(self) -> None:
        threads = self.host.list_threads(app=APP, subagents=False)
        titles = {
            each.thread_id: STATUSES.get(each.status, "") + (each.title or "New chat")
            for each in threads
            if each.scope == self.scope
        }
        self.post(self.show_projects, {each.scope for each in threads})
        self.post(lambda: fill(self.threads, titles, self.thread_id))

    def follow_list(self) -> None:
        for event in self.host.watch_threads(prime=True):
            # On the worker, or an older list could win. After a gap, both are read.
            if not isinstance(event, events.MemoryChanged):
                self.post(self.work, self.fetch_threads)
            if isinstance(event, events.MemoryChanged | events.SubscriptionLagged):
                self.post(self.work, self.fetch_memories)

    def follow_thread(self, view: Client, thread_id: str) -> None:
        thread, post = view.thread(thread_id), partial(self.post, view=view)
        with closing(view), suppress(NotFound):  # It can be left or deleted at any step.
            state = thread.update(tools=[self.copy_to_clipboard])  # For other windows' turns.
            post(self.transcript.reset, thread.read())  # After the state, so nothing is missed.
            post(self.show_state, state, thread.context())
            # A first turn may have failed by now, and only its events say why.
            watch = thread.watch(after=state.seq if state.message_count > 1 else 0)
            for event in watch if self.view is view else ():
                post(self.show_event, event)
                # The past may have changed, and only a read gives a new message's siblings.
                if isinstance(event, events.GenerationOpened | events.TurnFinished):
                    post(self.transcript.reset, thread.read())
                if event.seq and not isinstance(event, events.MessageAdded):
                    post(self.show_state, thread.get(), thread.context())
        post(self.open, "")

    # What the daemon says, back on Qt's thread.

    def apply(self, update: Callable[[], None], view: Client | None) -> None:
        if self.is_open and view in (None, self.view):  # It may have been left by now.
            update()

    def clear(self) -> None:
        self.editing = ""
        self.transcript.reset([])
        self.approval.hide()
        self.stop.setEnabled(False)
        self.meter.setValue(0)
        self.meter.setFormat("Context: empty")

    def show_projects(self, scopes: set[str | None]) -> None:
        self.projects.addItems(sorted(s for s in scopes if s and self.projects.findText(s) < 0))

    def show_state(self, state: Any, context: Any) -> None:
        self.turn_id = state.running_turn.turn_id if state.running_turn else ""
        self.stop.setEnabled(bool(self.turn_id))
        self.meter.setValue(min(100, round(100 * context.tokens / context.context_window)))
        self.meter.setFormat(f"Context: {context.tokens:,} of {context.context_window:,} tokens")
        self.approval.setVisible(bool(state.pending_approvals))
        for asked in state.pending_approvals[:1]:
            self.approval_id = asked.approval_id
            what = "The model wants to use" if asked.output is None else "Pass on this result of"
            detail = asked.output or json.dumps(asked.arguments, ensure_ascii=False)
            self.question.setPlainText(f"{what} {asked.name}:\n{detail}")

    def show_event(self, event: Event) -> None:
        match event:
            case events.TextDelta():
                self.transcript.stream(event.text)
            case events.TextReset():
                self.transcript.drop_draft()
            case events.MessageAdded():
                self.transcript.add(event.message)
            case events.ModelLoading():
                self.statusBar().showMessage(f"{event.stage} {event.model}")
            case events.TurnFinished(error=error):
                self.transcript.drop_draft()
                self.statusBar().showMessage(str(error or ""))


def fill(items: W.QListWidget, texts: dict[str, str], current: str) -> None:
    items.blockSignals(True)
    items.clear()
    for key, text in texts.items():
        items.addItem(item := W.QListWidgetItem(text))
        item.setData(ID, key)
        if key == current:
            items.setCurrentItem(item)
    items.blockSignals(False)


def button(text: str, action: Callable[[], object]) -> W.QPushButton:
    return W.QPushButton(text, clicked=lambda: action())


def box(kind: type[W.QBoxLayout], *children: W.QWidget) -> W.QWidget:
    layout = kind(holder := W.QWidget())
    layout.setContentsMargins(0, 0, 0, 0)
    for child in children:
        layout.addWidget(child)
    return holder


row, column = partial(box, W.QHBoxLayout), partial(box, W.QVBoxLayout)
windows: list[Window] = []

if __name__ == "__main__":
    application = W.QApplication(sys.argv)
    Window()
    sys.exit(application.exec())
