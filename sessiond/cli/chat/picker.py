"""A list under the prompt: typing narrows it, the arrow keys move in it, and Enter picks."""

import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from prompt_toolkit import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.layout.processors import BeforeInput
from prompt_toolkit.output import create_output
from rich.cells import cell_len

from sessiond.cli.render.output import gist, screen_width
from sessiond.core.text import one_line, printable

_ROWS = 10
_MOVES = {"up": -1, "c-p": -1, "s-tab": -1, "down": 1, "c-n": 1, "tab": 1}
_MOVES |= {"pageup": -_ROWS, "pagedown": _ROWS}
_FAINT = "fg:ansibrightblack"


class Choice(NamedTuple):
    """One row of a picker. Its value and its label are searched."""

    value: str
    label: str
    facts: str = ""


def matching(choices: Sequence[Choice], typed: str) -> list[Choice]:
    words = typed.casefold().split()
    return [
        each
        for each in choices
        if all(word in f"{each.label} {each.value}".casefold() for word in words)
    ]


async def pick(
    question: str,
    choices: Sequence[Choice],
    typed: str = "",
    takes_as_typed: Callable[[str], bool] = lambda _: False,
) -> str | None:
    """Return the value that is picked, or None for Escape.

    Text that `takes_as_typed` accepts is offered too, after what it matches.
    """
    return await _Picker(choices, typed, takes_as_typed).run(question)


class _Picker:
    """The state of a list that is being picked from."""

    def __init__(
        self, choices: Sequence[Choice], typed: str, takes_as_typed: Callable[[str], bool]
    ) -> None:
        self._choices = choices
        self._takes_as_typed = takes_as_typed
        self._search = Buffer(
            document=Document(typed), multiline=False, on_text_changed=self._narrow
        )
        self._narrow(self._search)

    async def run(self, question: str) -> str | None:
        search = BufferControl(self._search, [BeforeInput(f"{question}: ", "bold")])
        rows = Window(FormattedTextControl(self._rows), dont_extend_height=True)
        application: Application[str | None] = Application(
            Layout(HSplit([Window(search, height=1), rows])),
            key_bindings=self._keys(),
            erase_when_done=True,
            output=create_output(sys.stderr),
        )
        application.ttimeoutlen = 0.1
        return await application.run_async()

    def _narrow(self, search: Buffer) -> None:
        typed = search.text.strip()
        self._shown, self._at = matching(self._choices, typed), 0
        self._shown.sort(key=lambda each: each.value != typed)
        if self._takes_as_typed(typed) and all(each.value != typed for each in self._shown):
            self._shown.append(Choice(typed, typed, "not listed"))

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()
        for key, step in _MOVES.items():

            def move(_: KeyPressEvent, step: int = step) -> None:
                self._at = max(0, min(self._at + step, len(self._shown) - 1))

            keys.add(key)(move)

        @keys.add("enter")
        def take(event: KeyPressEvent) -> None:
            if self._shown:
                event.app.exit(result=self._shown[self._at].value)

        @keys.add("escape", eager=True)
        @keys.add("c-c")
        @keys.add("c-d")
        @keys.add("<sigint>")
        def leave(event: KeyPressEvent) -> None:
            event.app.exit(result=None)

        return keys

    def _rows(self) -> StyleAndTextTuples:
        top = self._at - self._at % _ROWS
        page = self._shown[top : top + _ROWS]
        width = screen_width(sys.stderr) - 5
        facts = [_clipped(each.facts, width // 2 + 5) for each in page]
        room = width - max(map(cell_len, facts), default=0)
        labels = [_clipped(each.label, room) for each in page]
        column = max(map(cell_len, labels), default=0) + 2
        parts: StyleAndTextTuples = []
        for number, (label, fact) in enumerate(zip(labels, facts, strict=True), top):
            style, mark = ("bold", ">") if number == self._at else ("", " ")
            parts.append((style, f"{mark} {label}{' ' * (column - cell_len(label))}"))
            parts.append((_FAINT, f"{fact}\n"))
        place = f"{self._at + 1} of {len(self._shown):,}" if page else "Nothing matches"
        hint = f"{place}. Type to search; Enter picks, Esc cancels."
        return [*parts, (_FAINT, _clipped(hint, width))]


def _clipped(text: str, cells: int) -> str:
    """Defuse a text, and shorten it to a width on the screen."""
    text, limit = printable(text), max(cells, 2)
    if cell_len(text) <= cells and "\n" not in text and "\t" not in text:
        return text
    while cell_len(short := gist(one_line(text), limit)) > cells and limit > 2:
        limit -= 1
    return short
