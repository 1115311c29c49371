"""Separates a streaming reply into visible text and <tool_call> blocks. No I/O.

    text ──<tool_call>──> block ──</tool_call>──> text

- Text that could be the start of a tag is held back until that is settled, so the result is the
  same however the stream is cut into chunks.
- A tag in a code fence, or after a backtick on its line, is text.
- An opener straight after another is the same block, and a block that is empty is dropped.
- A tag inside a block's string literal is part of the string.
- A block ends at its closer, at the next opener, or with the reply.
"""

import re
from collections.abc import Callable

OPENER, CLOSER = "<tool_call>", "</tool_call>"

_IN_TEXT = re.compile(r"</?tool_call>|`{1,64}|~{3,64}|\n")
_UNSETTLED_TEXT = re.compile(r"(?:<[/a-z_]{0,10}|(?<!`)`++|(?<!~)~++)\Z")
_IN_BLOCK = re.compile(r"""</?tool_call>|\\.|\"\"\"|'''|["'\n]""", re.DOTALL)
_UNSETTLED_BLOCK = re.compile(r"""(?:<[/a-z_]{0,10}|(?<!["'\\])["'\\]++)\Z""")
_TAG = re.compile(r"</?tool_call>")
_LONGEST_HOLD = 256
"""More than any token, so one that begins before what is held is whole."""
_MAX_STRAY_QUOTES = 8
"""Each has the rest of the reply scanned again. After so many, quotes no longer hide tags."""


class Scanner:
    """A state machine that splits streamed text into what is shown and tool-call `blocks`."""

    def __init__(self, on_block: Callable[[int, str], None] = lambda index, piece: None) -> None:
        """`on_block` is given each piece of a block as it comes, with that block's index."""
        self._on_block = on_block
        self.blocks: list[str] = []
        self.left_open = False
        """Whether the last block ended with the reply."""
        self._held = ""
        self._block: list[str] | None = None
        self._quote = ""
        self._stray_quotes = 0
        self._fence = ""
        self._span = ""
        self._line_is_blank = True
        self._spaces: list[str] = []
        self._has_shown = False

    @property
    def has_call(self) -> bool:
        return bool(self.blocks or self._block)

    def feed(self, piece: str) -> str:
        """Take the next piece of the reply, and return the text that can now be shown."""
        text = self._held + piece
        patterns = (_UNSETTLED_TEXT, _UNSETTLED_BLOCK)
        tail = text[-_LONGEST_HOLD:]
        held = max((len(m[0]) for p in patterns if (m := p.search(tail))), default=0)
        return self._scan(text, len(text) - held)

    def finish(self) -> str:
        """End the reply, closing any open block, and return the last of the text to show."""
        shown = self._scan(self._held)
        while self._block is not None:
            body, self._block, self._quote = "".join(self._block), None, ""
            # A stray quote swallowed the tags after it. Without it, the first one ends the block.
            tag = _TAG.search(body)
            self._stray_quotes += 1
            self.left_open = self._keep(body[: tag.start()] if tag else body) and not tag
            shown += self._scan(body[tag.start() :]) if tag else ""
        return shown

    def _scan(self, text: str, end: int | None = None) -> str:
        """Takes the tokens that begin before `end`, and holds the rest."""
        shown, at, end = [], 0, len(text) if end is None else end
        while at < end:
            found = (_IN_TEXT if self._block is None else _IN_BLOCK).search(text, at)
            found = found if found and found.start() < end else None
            plain, token = text[at : found.start() if found else end], found[0] if found else ""
            at = found.end() if found else end
            if self._block is None:
                shown.append(self._in_text(plain, token))
            else:
                self._in_block(self._block, plain, token)
        self._held = text[at:]
        return self._trimmed("".join(shown))

    def _in_text(self, plain: str, token: str) -> str:
        starts_line = self._line_is_blank and not plain.strip()
        self._line_is_blank = token == "\n" or (starts_line and not token)
        if token == "\n":
            self._span = ""
        elif token in (OPENER, CLOSER) and not self._fence and not self._span:
            self._block = [] if token == OPENER else None
            return plain
        elif token[:1] in ("`", "~") and len(token) >= 3 and starts_line:
            closes = self._fence and token.startswith(self._fence)
            self._fence = "" if closes else self._fence or token
        elif token[:1] == "`":
            if self._fence and token.startswith(self._fence):
                self._fence = ""
            self._span = "" if self._span == token else self._span or token
        return plain + token

    def _in_block(self, block: list[str], plain: str, token: str) -> None:
        block.append(plain)
        is_quoted = self._quote and self._stray_quotes < _MAX_STRAY_QUOTES
        is_end = token in (OPENER, CLOSER) and not is_quoted
        self._on_block(len(self.blocks), plain if is_end else plain + token)
        if is_end:
            self._keep("".join(block))
            self._block = [] if token == OPENER else None
            return
        block.append(token)
        if token[:1] in ("'", '"') and not self._quote:
            self._quote = token
        elif (len(self._quote) == 1 and token == "\n") or (
            self._quote and token.startswith(self._quote)
        ):
            self._quote = ""

    def _keep(self, body: str) -> bool:
        if body.strip():
            self.blocks.append(body.strip())
        return bool(body.strip())

    def _trimmed(self, text: str) -> str:
        """Hold back trailing space until text follows it, so that none is left around a call."""
        if not (solid := text.rstrip()):
            self._spaces.append(text)
            return ""
        shown, self._spaces = "".join(self._spaces) + solid, [text[len(solid) :]]
        was_first, self._has_shown = not self._has_shown, True
        return shown.lstrip("\n") if was_first else shown
