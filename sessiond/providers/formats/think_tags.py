"""Separates the reasoning that a model writes in tags at the start of its text. No I/O.

A server with no reasoning parser passes such tags on. Later in a reply they are ordinary text.
"""

import re

_CLOSING = {"<think>": "</think>", "<thought>": "</thought>", "[THINK]": "[/THINK]"}
_MENTION = re.compile(r" (?:is|and|or|tags?|blocks?|tokens?|means|marks|opens|starts)\b")
"""After a tag, it shows a sentence about the tag, as in "<think> is used by…"."""
_UNDECIDED = re.compile(r"(?: [a-z]{0,6})?")
_MOST_BLANKS = 100


class ThinkTags:
    """Splits streamed text into reasoning and answer, holding back what may be half a tag."""

    def __init__(self) -> None:
        self._held = ""
        self._closing: str | None = None
        self._is_past = False
        self._strips = False
        """Whether blanks are skipped, as they are after each tag."""

    def feed(self, piece: str, is_last: bool = False) -> tuple[str, str]:
        """Return the reasoning and the answer that `piece` adds."""
        text, self._held, thought = self._held + piece, "", ""
        if not self._is_past and not self._closing:
            text = self._after_opening(text, is_last)
        if self._closing:
            thought, closed, text = self._stripped(text).partition(self._closing)
            if closed:
                self._closing, self._is_past, self._strips = None, True, True
            elif not is_last:
                start = thought.rfind(self._closing[0])
                if start >= 0 and self._closing.startswith(thought[start:]):
                    thought, self._held = thought[:start], thought[start:]
        return thought, self._stripped(text)

    def _after_opening(self, text: str, is_last: bool) -> str:
        start = text.lstrip()
        for tag, closing in _CLOSING.items() if len(text) - len(start) <= _MOST_BLANKS else ():
            may_grow = tag.startswith(start[: len(tag)]) and _UNDECIDED.fullmatch(start[len(tag) :])
            if may_grow and not is_last:
                self._held = text
                return ""
            if start.startswith(tag) and not _MENTION.match(start, len(tag)):
                self._closing, self._strips = closing, True
                return start.removeprefix(tag)
        self._is_past = True
        return text

    def _stripped(self, text: str) -> str:
        if self._strips and (text := text.lstrip()):
            self._strips = False
        return text
