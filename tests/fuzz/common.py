"""What the targets share."""

import json
import random
import zlib

from sessiond.providers.types import Listener


def json_lines(*values):
    return "\n".join(map(json.dumps, values)).encode()


def pieces(whole, data):
    """`whole` in short pieces. Where it is cut follows from the input, so a find repeats."""
    chance, at = random.Random(zlib.crc32(data)), 0
    while at < len(whole):
        size = chance.choice((1, 1, 2, 3, 7, 40, 400))
        yield whole[at : at + size]
        at += size


def assert_storable(value):
    """It is strict JSON, and its text is what any database takes: UTF-8 with no NUL."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    text.encode()
    assert "\\u0000" not in text.replace("\\\\", ""), "a NUL"


class Heard(Listener):
    def __init__(self):
        self.said = self.thought = ""

    def text(self, piece):
        self.said += piece

    def reasoning(self, piece):
        self.thought += piece
