"""A reply on a terminal: cuts in the stream change nothing, and it sends no control code."""

import io
import os
import re
from functools import partial
from unittest import mock

from sessiond.cli.markdown.blocks import MarkdownReader
from sessiond.cli.render.streaming import StreamedText
from sessiond.core.text import clean
from tests.fuzz.common import pieces
from tests.support.terminal import shown_lines

WORDS = [
    *("\n", "\n\n", "\r\n", "\r", "\t", "    ", "# ", "> ", "- ", "1. ", "```", "~~~", "```py\n"),
    *("*", "**", "_", "~~", "`", "[", "](", ")", "![", "<", ">", "\\", "|", "|-|:-:|\n", "<br>"),
    *("&#27;", "&#x202e;", "&#13;", "\x1b[2J", "\x9b", "\u2028", "東", "😀", "\u0301", "\u200d"),
]
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SHORT_LINE = 190
"""A longer line may be laid out before its kind is sure."""


class _Screen(io.StringIO):
    def isatty(self):
        return True


def seeds():
    for text in (
        "## Plan\r\n\n10. Take **early _ferry_** to\n    - [the map](https://a.example)\n> Mind",
        "| a | 東京 |\n|:-|-:|\n| `one` | two<br>three |\n\n***\n![a](b) <https://c.example> &amp;",
        '- ```python\n  say("a")  # b\n  ```\n~~gone~~ 😀',
    ):
        yield text.encode()


def check(data):
    text, columns = clean(data.decode(errors="replace")), (12, 40, 80)[len(data) % 3]
    streamed = _shown(pieces(text, data), columns)
    assert not _CONTROL.search("".join(streamed))
    if max(map(len, text.expandtabs(4).replace("\x1b", "....").split("\n"))) < _SHORT_LINE:
        assert streamed == _shown([text], columns)


def _shown(parts, columns):
    screen = _Screen()
    with mock.patch.dict(os.environ, COLUMNS=str(columns), TERM="xterm", NO_COLOR=""):
        reply = StreamedText(screen, partial(MarkdownReader, styles=True))
        for part in parts:
            reply.write(part)
        reply.flush()
    return shown_lines(screen.getvalue())
