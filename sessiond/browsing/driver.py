"""Drives one headless Chromium through Playwright. It looks and acts, and decides nothing."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import Any

import anyio
from playwright.async_api import Dialog, Error, Page, Request, async_playwright

from sessiond.core.text import one_line, shorten
from sessiond.platform import browsers

_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
_SECRET = re.compile("KEY|TOKEN|SECRET|PASSWORD|^SESSIOND_", re.IGNORECASE)
_ACTION_MS, _LOAD_MS = 10_000, 30_000
_QUIET_S, _SETTLE_S, _CLOSE_S = 0.1, 5.0, 10.0
_MODAL = "dialog:modal, [aria-modal=true]"
_ACCEPT, _DISMISS, _ANSWER = "ok", "cancel", "answer"
_NOTES, _NOTE_CHARS = 3, 200


class BrowserFailed(Exception):
    """The browser could not start, or could not show a page."""


@dataclass(frozen=True)
class Sight:
    """A page once it has settled."""

    url: str
    title: str
    tree: list[Any]
    can_go_back: bool
    is_dialog: bool
    notes: list[str]
    """What happened since the last look that the page does not show."""


class Driver:
    """One browser with an empty profile, which loads pages and frames only where it is allowed."""

    def __init__(self, allows: Callable[[str], bool]) -> None:
        self._allows = allows
        self._closing = AsyncExitStack()
        self._notes: list[str] = []
        self._requests: set[Request] = set()
        self._dialog: Dialog | None = None
        self._answer = ""
        """What is in the field of a dialog that asks for text."""
        self._interrupted = asyncio.Event()
        self._tasks: set[asyncio.Future[Any]] = set()

    async def open(self, executable: str, url: str) -> None:
        try:
            with anyio.CancelScope(shield=True):  # Half a start could not be closed.
                await self._start(executable)
        except Error as error:
            raise BrowserFailed(f"{executable} did not start: {_reason(error)}") from None
        try:
            await self._until_a_dialog(self._page.goto(url, wait_until="domcontentloaded"))
        except Error as error:
            why = " ".join(self._notes) or _reason(error)
            raise BrowserFailed(f"The page did not open. {why}") from None

    async def close(self) -> None:
        with anyio.move_on_after(_CLOSE_S, shield=True), suppress(Exception):
            await self._closing.aclose()
        for task in self._tasks:
            task.cancel()

    async def act(self, verb: str, target: str, text: str) -> None:
        """Do one thing to the page. If that fails, the next sight says so."""
        self._requests.clear()
        try:
            if self._dialog and target not in (_ACCEPT, _DISMISS, _ANSWER):
                self._note("That was not done, because a dialog opened first.")
            elif self._dialog and verb == "type":
                self._answer = text
            elif dialog := self._dialog:
                self._dialog = None
                self._interrupted.clear()
                await (dialog.dismiss() if target == _DISMISS else dialog.accept(self._answer))
            else:
                await self._until_a_dialog(self._act(verb, target, text))
        except Error as error:
            self._note(f"That did not work: {_reason(error)}")

    async def look(self) -> Sight:
        """Wait until no request is under way and the page has stopped changing, and read it."""
        with anyio.move_on_after(_LOAD_MS / 1000):
            return await self._settled()
        raise BrowserFailed("The page has stopped responding.")

    async def _settled(self) -> Sight:
        deadline, last = anyio.current_time() + _SETTLE_S, None
        while True:
            is_late, was_quiet = anyio.current_time() > deadline, not self._requests
            try:
                seen = None if self._dialog else await self._until_a_dialog(self._read())
            except Error as error:  # As when the page goes elsewhere while it is read.
                if is_late:
                    raise BrowserFailed(f"The page could not be read: {_reason(error)}") from None
                seen = None
            if self._dialog:
                seen = (
                    self._page.url,
                    "A dialog",
                    _as_tree(self._dialog, self._answer),
                    False,
                    True,
                )
            if seen and (self._dialog or is_late or (seen == last and not self._requests)):
                notes, self._notes = self._notes, []
                url, title, tree, can_go_back, is_dialog = seen
                return Sight(url, title, tree, can_go_back, is_dialog, notes)
            last = seen if was_quiet else None
            await anyio.sleep(_QUIET_S)

    async def _start(self, executable: str) -> None:
        playwright = await self._closing.enter_async_context(async_playwright())
        browser = await playwright.chromium.launch(
            executable_path=executable,
            args=_FLAGS,
            chromium_sandbox=browsers.can_sandbox(),
            env={name: value for name, value in os.environ.items() if not _SECRET.search(name)},
            timeout=_LOAD_MS * 2,
        )
        self._closing.push_async_callback(browser.close)
        # Playwright's own routing is not asked about the later hops of a redirect, and this is.
        self._gate = await browser.new_browser_cdp_session()
        self._gate.on("Fetch.requestPaused", self._judge)
        await self._gate.send("Fetch.enable", {"patterns": [{"resourceType": "Document"}]})
        self._context = await browser.new_context(accept_downloads=False, service_workers="block")
        self._context.set_default_timeout(_ACTION_MS)
        self._context.set_default_navigation_timeout(_LOAD_MS)
        self._context.on("dialog", self._on_dialog)
        self._context.on("page", self._on_page)
        self._context.on("request", self._on_request)
        self._context.on("requestfinished", lambda request: self._requests.discard(request))
        self._context.on("requestfailed", lambda request: self._requests.discard(request))
        self._page = self._first = await self._context.new_page()

    async def _act(self, verb: str, target: str, text: str) -> None:
        page, (ref, _, place) = self._page, target.partition("_")
        if verb == "back":
            await (page.go_back(wait_until="commit") if await self._has_past() else page.close())
        elif verb == "type":
            await page.get_by_ref(ref).fill(text)
        elif verb == "submit":
            await page.get_by_ref(ref).press("Enter")
        elif verb == "select":
            await page.get_by_ref(ref).select_option(index=int(place))
        else:
            await page.get_by_ref(ref).click()

    async def _read(self) -> tuple[str, str, list[Any], bool, bool]:
        """Read the newest tab that shows an allowed page. The next action is for that tab."""
        shown = (page for page in self._context.pages[::-1] if self._allows(page.url))
        page = self._page = next(shown, self._first)
        modal = page.locator(_MODAL).filter(visible=True)
        tree = []
        if is_dialog := bool(await modal.count()):
            tree = await modal.last.aria_snapshot_json(mode="ai")
        elif await page.locator("body, frameset").count():  # Without one, the snapshot would wait.
            tree = await page.aria_snapshot_json(mode="ai")
        can_go_back = page is not self._first or await self._has_past()
        return page.url, await page.title(), tree, can_go_back, is_dialog

    async def _has_past(self) -> bool:
        session = await self._context.new_cdp_session(self._page)
        history = await session.send("Page.getNavigationHistory")
        await session.detach()
        return any(self._allows(e["url"]) for e in history["entries"][: history["currentIndex"]])

    async def _until_a_dialog(self, work: Awaitable[Any]) -> Any:
        """Wait for `work`, unless a dialog opens, which holds up all else until it is answered."""
        task, interrupted = map(asyncio.ensure_future, (work, self._interrupted.wait()))
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        try:
            await asyncio.wait((task, interrupted), return_when=asyncio.FIRST_COMPLETED)
        finally:
            interrupted.cancel()
        return task.result() if task.done() else None

    def _forget(self, task: "asyncio.Future[Any]") -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # If nobody waits for it any more, asyncio would log the error.

    async def _judge(self, paused: dict[str, Any]) -> None:
        url, request = paused["request"]["url"], {"requestId": paused["requestId"]}
        with suppress(Error):
            if self._allows(url):
                await self._gate.send("Fetch.continueRequest", request)
            else:
                self._note(f"A visit to a site that is not allowed was stopped: {url}")
                await self._gate.send("Fetch.failRequest", request | {"errorReason": "Aborted"})

    async def _on_dialog(self, dialog: Dialog) -> None:
        if dialog.type == "alert":
            self._note(f"An alert said: {dialog.message}")
            with suppress(Error):
                await dialog.accept()
        else:
            self._dialog, self._answer = dialog, dialog.default_value
            self._interrupted.set()

    def _on_page(self, page: Page) -> None:
        page.on("download", lambda _: self._note("A download was refused."))
        page.on("filechooser", lambda _: self._note("Files cannot be uploaded."))

    def _on_request(self, request: Request) -> None:
        if request.resource_type in ("document", "script", "stylesheet", "xhr", "fetch"):
            self._requests.add(request)

    def _note(self, text: str) -> None:
        if len(self._notes) < _NOTES:
            self._notes.append(shorten(one_line(text), _NOTE_CHARS))


def _as_tree(dialog: Dialog, answer: str) -> list[Any]:
    field = {"role": "textbox", "name": dialog.message, "text": answer, "ref": _ANSWER}
    return [
        dialog.message or "Leave this page?",
        *([field] if dialog.type == "prompt" else []),
        {"role": "button", "name": "OK", "ref": _ACCEPT},
        {"role": "button", "name": "Cancel", "ref": _DISMISS},
    ]


def _reason(error: Error) -> str:
    first = error.message.partition("\n")[0]
    return re.sub(r"^\w+\.\w+: (Error: )?", "", first)
