"""Takes out of a streaming reply any copy of what sessiond itself put in the request. No I/O.

Small models copy the recall note or the time. Stored as a reply, the copy would be recalled later
as something that was said.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from sessiond.core.errors import ProviderError
from sessiond.core.memories import Note
from sessiond.prompt.wording import REMEMBERED, SENT_AT
from sessiond.providers.types import Forwarder, Listener, Reply

_LINE_LEAD = re.compile(r"^- (.{8,100}?(?:[:)] |, but ).{0,20})", re.MULTILINE)
"""A line's date and speaker, and enough of its text to know it from a reply that begins alike."""
_PLAIN_LEAD = re.compile(r"^For background, (?:on \S+|then|correction)", re.MULTILINE)
_AT_THE_START = {"<memory>\n": "", "<user_words>\n": ""}
"""Further on, these may be part of an XML file that the model was asked for."""


def echoes_of(notes: Iterable[Note], has_block: bool, request: str) -> dict[str, str]:
    """Map the start of each possible copy to the text that ends it.

    What the user's own message holds is left out, since they may be asking about it.
    """
    found = {f"<sent>{SENT_AT}": "</sent>"}
    if has_block:
        found[REMEMBERED] = ""
    for note in notes:
        if note.text.startswith("<recall>\n"):
            found |= {"<recall>\n": "</recall>", note.text.split("\n")[1]: ""}
        found |= dict.fromkeys(_PLAIN_LEAD.findall(note.text), "\n")
        for lead in _LINE_LEAD.findall(note.text):
            found |= {f"- {lead}": "\n", lead: "\n"}
    return {start: end for start, end in found.items() if start not in request}


def is_parroted(reply: str, notes: Iterable[Note]) -> bool:
    """Whether a reply is nothing but words of the user's that a note quotes."""
    return any(f'I told you: "{reply.strip()}"' in note.text for note in notes)


class EchoFilter(Forwarder):
    """Passes a reply on without its echoes. What could begin one is held until that is known."""

    def __init__(self, inner: Listener, echoes: Mapping[str, str]) -> None:
        super().__init__(inner)
        self._echoes = echoes
        self._start_over()

    def _start_over(self) -> None:
        self.has_removed = False
        self._shown: list[str] = []
        self._held = self._end = ""

    def text(self, piece: str) -> None:
        text = self._held + piece
        while text:
            if self._end:
                _, end, rest = text.partition(self._end)
                if not end:
                    text = text[-len(self._end) :]
                    break
                text, self._end = rest, ""
                continue
            echoes = self._echoes if self._shown else {**self._echoes, **_AT_THE_START}
            at, start = _first_echo(text, echoes)
            if at and start in _AT_THE_START:
                start = None
            self._show(text[:at])
            text = text[at:]
            if start is None and at:
                continue
            if start is None:
                break
            self.has_removed, self._end, text = True, echoes[start], text[len(start) :]
        self._held = text

    def retrying(self, attempt: int, wait_s: float, error: ProviderError) -> None:
        self._start_over()
        super().retrying(attempt, wait_s, error)

    def finish(self, reply: Reply) -> Reply:
        if not self._end:
            self._show(self._held)
        return replace(reply, text="".join(self._shown)) if self.has_removed else reply

    def _show(self, text: str) -> None:
        if text := text.lstrip() if self.has_removed and not self._shown else text:
            self._shown.append(text)
            self._inner.text(text)


def _first_echo(text: str, starts: Iterable[str]) -> tuple[int, str | None]:
    """Where the first echo begins, and its start; or where one may be beginning, and None."""
    first: tuple[int, str | None] = (len(text), None)
    for start in starts:
        if 0 <= (at := text.find(start, 0, first[0] + len(start))) < first[0]:
            first = (at, start)
        at = text.find(start[0], max(0, len(text) - len(start) + 1))
        while 0 <= at < first[0]:
            if start.startswith(text[at:]):
                first = (at, None)
            at = text.find(start[0], at + 1)
    return first
