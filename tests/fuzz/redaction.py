"""Any text around a secret: no spelling of the secret is left, and what was JSON stays JSON."""

import json
import random
import zlib

from sessiond.core.redaction import MASK, Redaction
from sessiond.core.text import clean
from tests.support.encoders import encoded

WORDS = [
    *("\\", "\\\\", "\\u00", "\\ud83d", "\\ude00", "\\n", '\\"', "%", "%25", "%5C", "%u", "%C3"),
    *('"', "{", "}", "[", "]", ":", ",", "+", " ", "\n", "é", "😀", "@", "41", "1e5", "null"),
]
_CORE = "Zq7wombat"
"""Each secret has it, so that it is no part of the mask."""


def seeds():
    yield b'p&ss/ "\xc3\xa9"+1\nSee @, and 100% of ?key=@&b=%5Cn'
    yield b'a\\b\n{"a": ["x@y", 1.5], "b": "{\\"c\\": \\"@\\"}"}'


def check(data):
    """The first line is part of the secret. Each "@" after it stands for a spelling of that."""
    own, _, around = clean(data.decode(errors="replace")).partition("\n")
    secret = f"{own[:10]}{_CORE}{own[10:20]}".strip()
    chance, redaction = random.Random(zlib.crc32(data)), Redaction.of_secret(secret)
    spelt = encoded(chance, secret, chance.randint(0, 3))
    text = around.replace("@", spelt, 3)
    masked = redaction.text(text)
    assert secret not in masked
    assert redaction.text(masked) == masked, "a second pass found more"
    if "@" in around:
        assert MASK in masked
    if _is_json(text):
        assert _is_json(masked)
    assert secret not in json.loads(redaction.text(json.dumps([text])))[0]


def _is_json(text):
    try:
        return isinstance(json.loads(text), dict | list | str)
    except (ValueError, RecursionError):
        return False
