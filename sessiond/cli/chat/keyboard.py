"""Reads messages from a terminal, and holds what is typed while a reply is printed."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer
from prompt_toolkit.filters import has_completions, is_searching
from prompt_toolkit.history import FileHistory
from prompt_toolkit.input.typeahead import store_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPress, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import Output, create_output

from sessiond.cli.render.output import fitted, is_dumb, say
from sessiond.config.paths import Paths, private_folder

_PROMPT = "you> "
_QUOTES = '"""'


class Keyboard:
    """The chat's prompt. Enter sends, unless the message is plainly not finished."""

    def __init__(self, completer: Completer, keeps_history: bool) -> None:
        history = private_folder(Paths.from_environment().data) / "chat_history"
        history.touch(mode=0o600)
        self._session: PromptSession[str] = PromptSession(
            history=FileHistory(history) if keeps_history else None,
            output=create_output(sys.stderr),
            multiline=True,
            prompt_continuation=lambda width, _line, _wraps: " " * width,
            key_bindings=_keys(),
            completer=completer,
            complete_while_typing=False,
            reserve_space_for_menu=6,
            enable_open_in_editor=True,
            tempfile_suffix=".md",
            erase_when_done=True,
        )

    async def read(self, note: str = "") -> str:
        """Read one message. `note` goes before the prompt. Ctrl-D raises EOFError."""
        prompt = note + _PROMPT
        try:
            typed = await self._session.prompt_async(prompt)
        except KeyboardInterrupt:
            typed = ""
            if not self._session.default_buffer.text:
                say("(Ctrl-D or /quit leaves the chat)")
        if typed:  # The editor wraps inside words, and shows only one screen.
            margin = "\n" + " " * len(prompt)
            shown = fitted(prompt + typed.replace("\n", margin), sys.stderr, len(prompt))
            print(shown, file=sys.stderr, flush=True)
        return _unquoted(typed)

    @contextmanager
    def held(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Keep keys for the next prompt, so that they do not show in the middle of a reply."""
        keys, screen = self._session.input, self._session.output

        def on_keys() -> None:
            pressed: list[KeyPress] = []
            for press in keys.read_keys():
                if press.key == Keys.ControlC:
                    interrupt()
                else:
                    pressed.append(press)
            store_typeahead(keys, pressed)

        with keys.raw_mode(), keys.attach(on_keys):
            _bracket_pastes(screen, True)
            try:
                yield
            finally:
                _bracket_pastes(screen, False)


def _bracket_pastes(screen: Output, is_on: bool) -> None:
    if not is_dumb():
        (screen.enable_bracketed_paste if is_on else screen.disable_bracketed_paste)()
        screen.flush()


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        text = buffer.text.strip()
        menu = buffer.complete_state
        if menu and menu.current_completion and len(menu.completions) > 1:
            buffer.complete_state = None
        elif text.startswith(_QUOTES) and _QUOTES not in text[len(_QUOTES) :]:
            buffer.insert_text("\n")
        elif buffer.document.is_cursor_at_the_end and buffer.text.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            buffer.validate_and_handle()

    @keys.add("tab", filter=~has_completions & ~is_searching)
    def complete(event: KeyPressEvent) -> None:
        """Take an only match at once, so that keys which follow closely cannot overtake it."""
        buffer, asked = event.current_buffer, CompleteEvent(completion_requested=True)
        found = list(buffer.completer.get_completions(buffer.document, asked))
        if len(found) == 1:
            buffer.apply_completion(found[0])
        else:
            buffer.start_completion(insert_common_part=True)

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    return keys


def _unquoted(typed: str) -> str:
    """Take away the triple quotes that were typed around a message of several lines."""
    text = typed.strip()
    if text.startswith(_QUOTES) and text.endswith(_QUOTES) and text.count(_QUOTES) == 2:
        return text[len(_QUOTES) : -len(_QUOTES)] if "\n" in text else typed
    return typed
