"""The browser agent's tools: their schemas, and the browser that one turn runs them in."""

import importlib
import shutil
from dataclasses import replace
from importlib import util
from typing import TYPE_CHECKING, Any

from sessiond.browsing import views
from sessiond.browsing.snapshots import Item, read_snapshot
from sessiond.config.extras import how_to_get
from sessiond.config.settings import BrowserSettings
from sessiond.core import workers
from sessiond.core.errors import ConfigError
from sessiond.core.sites import Sites, site_of
from sessiond.core.text import clean, one_line, shorten
from sessiond.platform import browsers
from sessiond.tools.builtin import Caller, Output, ToolError

if TYPE_CHECKING:
    from sessiond.browsing.driver import Driver, Sight

OPEN = "browser.open"

_TEXT = {"type": "string"}
_STEP = {"action": _TEXT, "page": _TEXT, "target": _TEXT}
_VERBS = {
    "open": ("Open a web address.", {"url": _TEXT, "allow": {"type": "array", "items": _TEXT}}),
    "click": ("Click a link, a button or another control of a web page.", _STEP),
    "type": ("Replace the text in a field of a web page.", _STEP | {"text": _TEXT}),
    "submit": ("Press Enter in a field of a web page, which may send its form.", _STEP),
    "select": ("Choose from a list on a web page.", _STEP),
    "scroll": ("Show another part of the same web page.", _STEP),
    "back": ("Go back to the web page before.", _STEP),
}
FUNCTIONS: dict[str, dict[str, Any]] = {
    f"browser.{verb}": {
        "name": f"browser.{verb}",
        "description": description,
        "parameters": {"type": "object", "properties": properties},
    }
    for verb, (description, properties) in _VERBS.items()
}
_TITLE_CHARS, _URL_CHARS = 120, 2000


async def run(name: str, caller: Caller, arguments: dict[str, Any]) -> Output:
    if caller.browse is None:
        raise ToolError("Not run: this agent no longer has a browser.")
    return await caller.browse(name, arguments)


def find_executable(settings: BrowserSettings) -> str:
    """Find the browser, or raise with the command that installs what is missing."""
    if not util.find_spec("playwright"):
        raise ConfigError("Browsing needs the `browser` extra.", f"{how_to_get('browser')}.")
    named = settings.executable
    if found := shutil.which(named) if named else browsers.find_chromium():
        return found
    if named:
        raise ConfigError(f"browser.executable, {named}, is not a program.", "Check its path.")
    raise ConfigError(
        "Browsing needs Chromium, Chrome or Edge, and none was found.",
        f"Run `{browsers.install_command()}`, or set `executable` under [browser].",
    )


class BrowserSession:
    """Runs one turn's browser calls. The browser starts at the first, and each gives a view."""

    def __init__(self, settings: BrowserSettings, max_options: int) -> None:
        self.goal = ""
        """It decides the parts of a long page that are offered."""
        self._settings = settings
        self._max_options = max_options
        self._driver: Driver | None = None
        self._url, self._shown = "", 0
        self._page = ""
        """The fingerprint of the last view that was not a dialog."""

    async def call(self, name: str, arguments: dict[str, Any]) -> Output:
        await workers.run(importlib.import_module, "sessiond.browsing.driver")
        from sessiond.browsing.driver import BrowserFailed, Driver

        verb, target = name.partition(".")[2], arguments.get("target", "")
        try:
            if name == OPEN:
                allowed = [*arguments.get("allow", ()), *self._settings.allow_sites]
                self._sites = Sites(arguments["url"], allowed)
                executable = await workers.run(find_executable, self._settings)
                self._driver = Driver(self._sites.allows)
                await self._driver.open(executable, arguments["url"])
            elif self._driver is None:
                raise ToolError("The browser closed when the daemon stopped; outcome unknown.")
            elif verb != "scroll":
                await self._driver.act(verb, target, arguments.get("text", ""))
            sight = await self._driver.look()
        except BrowserFailed as error:
            raise ToolError(clean(str(error))) from None
        return Output(await workers.run(self._view, sight, verb, target))

    async def close(self) -> None:
        if self._driver:
            await self._driver.close()

    def _view(self, sight: "Sight", verb: str, target: str) -> str:
        if site_of(sight.url) and not self._sites.allows(sight.url):
            raise ToolError("The browser got to a site that is not allowed, and did not read it.")
        items = read_snapshot(sight.tree, sight.url, self._sites.allows)
        parts = views.split(items, self._max_options)
        self._shown, self._url = self._part(parts, sight.url, verb, target), sight.url
        title = shorten(clean(one_line(sight.title)), _TITLE_CHARS)
        view = views.view_of(sight.url[:_URL_CHARS], title, parts, self._shown, self.goal)
        back = {"back": "Go back to the page before"} if sight.can_go_back else {}
        note = clean(" ".join(sight.notes))
        if sight.is_dialog:
            view = replace(view, over=self._page)
        else:
            self._page = view.fingerprint
        return replace(view, actions=view.actions | back, note=note).as_json()

    def _part(self, parts: list[list[Item]], url: str, verb: str, target: str) -> int:
        """Choose the part to show: a new page's first, or the one with the control just used."""
        if url != self._url:
            return 0
        if verb == "scroll":
            return min(int(target), len(parts)) - 1
        ref = target.partition("_")[0]
        holding = (n for n, part in enumerate(parts) if any(ref == i.target != "" for i in part))
        return next(holding, min(self._shown, len(parts) - 1))
