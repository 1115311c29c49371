"""Random encoders: each writes a text in one layer of JSON or URL escapes."""

import json
from urllib.parse import quote, quote_plus

_SHORT = {char: json.dumps(char)[1:-1] for char in '"\\\b\f\n\r\t'} | {"/": "\\/"}


def _hex(rng, data):
    return "".join(rng.choice((digit, digit.upper())) for digit in data.hex())


def _json_escape(rng, char):
    if char in _SHORT and rng.random() < 0.6:
        return _SHORT[char]
    units = char.encode("utf-16-be")
    return "".join(f"\\u{_hex(rng, units[at : at + 2])}" for at in range(0, len(units), 2))


def _url_escape(rng, char):
    if char == " " and rng.random() < 0.5:
        return "+"
    if not char.isascii() and rng.random() < 0.3:  # As JavaScript's `escape` does.
        return f"%{ord(char):X}" if char <= "ÿ" else _json_escape(rng, char).replace("\\", "%")
    return "".join(f"%{_hex(rng, bytes([byte]))}" for byte in char.encode())


def _each_on_its_own(required, *escapes):
    def encode(rng, text):
        share = rng.choice((0, 0.1, 0.5))
        return "".join(
            rng.choice(escapes)(rng, char) if char in required or rng.random() < share else char
            for char in text
        )

    return encode


in_json = _each_on_its_own('"\\\n\t', _json_escape)
ENCODERS = (
    in_json,
    _each_on_its_own("%+", _url_escape),
    _each_on_its_own("%+\\", _json_escape, _url_escape),
    lambda rng, text: json.dumps(text, ensure_ascii=rng.random() < 0.5)[1:-1],
    lambda rng, text: rng.choice((quote, quote_plus))(text),
)


def encoded(rng, text, layers):
    for _ in range(layers):
        text = rng.choice(ENCODERS)(rng, text)
    return text


def random_secret(rng):
    """One with a part that no other text has, and much that looks like an escape."""
    pieces = [*'&/"\\%+ =<é猫😀\n\tnu41', "%41", "%25", "\\n", "\\u0041", "\\\\"]
    parts = [*rng.choices(pieces, k=rng.randint(2, 7)), "Zq", "7w"]
    rng.shuffle(parts)
    return "".join(parts).strip()
