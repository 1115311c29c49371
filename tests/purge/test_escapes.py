"""A secret is found under any mix of JSON and URL escapes, and what is missed is reported."""

import base64
import gzip
import io
import json
import os
import random
import zipfile
import zlib
from urllib.parse import quote

import pytest

from sessiond.core.redaction import MASK, Redaction
from sessiond.core.spellings import Spellings
from tests.support.backends import NAME
from tests.support.encoders import encoded, in_json, random_secret
from tests.support.logs import run
from tests.support.provider import delta, say
from tests.support.samples import PNG, assistant, chatter, result, tool, user

CASES = int(os.environ.get("REDACTION_CASES", 250))
SECRET = 'p&ss/Zq7wombat "é😀"+1'


def file(data, name, media_type="application/octet-stream", encode=base64.b64encode):
    url = f"data:{media_type};base64,{encode(data).decode()}"
    return {"type": "file", "file": {"filename": name, "file_data": url}}


def masked(secret, text):
    return Redaction.of_secret(secret).text(text)


def test_random_layers_of_escapes_are_masked_and_what_is_around_them_stays():
    for seed in range(CASES):
        rng = random.Random(seed)
        secret = random_secret(rng)
        spelt = encoded(rng, secret, rng.randint(0, 4))
        assert masked(secret, f"one: {spelt}, 100% {spelt}!") == f"one: {MASK}, 100% {MASK}!", seed
        other = encoded(rng, secret.replace("Zq", "Zx"), rng.randint(0, 3))
        assert masked(secret, other) == other, seed


def test_the_final_check_sees_through_random_layers_on_its_own():
    for seed in range(CASES):
        rng = random.Random(seed)
        secret = random_secret(rng)
        check, text = Redaction.of_secret(secret).check, f"one: {secret}!"
        assert check.in_text(encoded(rng, text, rng.randint(0, 3))), seed
        assert not check.in_text(encoded(rng, text.replace("Zq", "Zx"), 2)), seed


def test_masked_json_stays_json_at_every_level():
    for seed in range(CASES):
        rng = random.Random(seed)
        secret, levels = random_secret(rng), rng.randint(1, 3)
        before, after = rng.choices(['"', "\\", "\n", "😀", ""], k=2)
        text = f"x{before}{secret}{after}"
        for _ in range(levels):
            text = f'{{"kept": 1.50, "in": "{in_json(rng, text)}"}}'
        text = masked(secret, text)
        for _ in range(levels):
            assert text.startswith('{"kept": 1.50, "in": "'), seed
            text = json.loads(text)["in"]
        assert MASK in text and "Zq" not in text, seed


@pytest.mark.parametrize(
    ("secret", "text", "wanted"),
    [
        ("55012277", '{"pin": -55012277.0}', '{"pin": "[redacted]"}'),
        ("55012277", '["{\\"pin\\": 55012277}"]', '["{\\"pin\\": \\"[redacted]\\"}"]'),
        ("55012277", '{"a": 1}\n{"b": 55012277}', '{"a": 1}\n{"b": "[redacted]"}'),
        ("55012277", "[1] says 55012277", "[1] says [redacted]"),
        ("nope", '["a\\nope"]', '["a[redacted]"]'),
        ('ann","pw', '["to ann","pw1"]', '["to [redacted]","[redacted]1"]'),
        ("41ab/c", "100%41ab%2Fc", "100%[redacted]"),
        ("new/key", "C:\\new\\/key", "C:\\[redacted]"),
        ("a%41 b", "a%41%20b", "[redacted]"),
        ("a%41%41", "aAA aAA%20", "aAA aAA%20"),
        ("ab+cd", "ab cd%20", "ab cd%20"),
        ("ab&cd", f"ab%{'25' * 20}26cd", "[redacted]"),
        ("ab\ncd", "ab%0D%0Acd", "[redacted]"),
    ],
)
def test_what_is_masked_beside_text_that_looks_like_an_escape(secret, text, wanted):
    assert masked(secret, text) == wanted


def test_a_title_that_was_cut_inside_an_escaped_secret_is_masked():
    title = f"Open {quote(SECRET)[:24]}…"
    assert Redaction.of_secret(SECRET).title(title) == f"Open {MASK}"


@pytest.mark.both_engines
def test_an_escaped_secret_leaves_every_store(daemon, rpc, provider):
    rng = random.Random(1)

    def spelt():  # One word is left plain, by which to see what stays.
        return "wombat".join(encoded(rng, part, 2) for part in SECRET.split("wombat"))

    rpc("memory/add", text=f"The safe opens with {spelt()}", tags=[quote(SECRET)])
    tools = [tool("clock", f"Use {spelt()}")]
    thread = rpc.thread(title=quote(SECRET), metadata={spelt(): [spelt()]}, tools=tools)
    document = json.dumps({"key": spelt(), "n": 1})
    files = [file(document.encode(c), "a.json", "application/json") for c in ("utf-8", "utf-16")]
    thread.append(
        [
            user([{"type": "text", "text": f"https://x.test/?k={spelt()}&n=1"}, *files]),
            assistant(None, ("c1", "clock", {"path": spelt()})),
            result("c1", json.dumps({"body": document})),
            *chatter(4),
        ]
    )
    provider.script(f"## Goal\nKeep {spelt()} safe", model="small")
    thread.compact(keep_recent_tokens=60)
    provider.script(say(delta(reasoning_content=spelt()), spelt()))
    thread.turn("What opens the safe?", context=spelt())
    rpc("history/search", query="safe")  # It waits for the word index.

    done = thread("thread/redact", secret=SECRET)
    assert len(done["remaining"]) == bool(daemon.url) and b"wombat" not in daemon.stored_bytes()
    first, _, answer, *_ = thread.messages()
    clean = json.dumps({"key": MASK, "n": 1})
    assert first["text"] == f"https://x.test/?k={MASK}&n=1"
    assert first["content"][1:] == [file(clean.encode(), "a.json", "application/json")] * 2
    assert json.loads(answer["text"]) == {"body": clean}
    assert thread.turn()["status"] == "completed"


def test_files_that_cannot_be_masked_are_named(rpc):
    data, archive = f"key={quote(SECRET)}".encode(), io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writing:
        writing.writestr("word/document.xml", data)
    holding = {
        "a.pdf": b"%PDF-1.4\nstream\n" + zlib.compress(data) + b"\nendstream\n%%EOF",
        "a.docx": archive.getvalue(),
        "a.gz": gzip.compress(data),
        "a.bin": b"\xff" + data.decode().encode("utf-16-be"),
        "latin.txt": b"caf\xe9 " + data,
    }
    parts = [file(content, name) for name, content in holding.items()]
    parts += [file(data * 3, "wrapped.txt", encode=base64.encodebytes)]
    picture = {"type": "image_url", "image_url": {"url": PNG}}
    (thread := rpc.thread()).append([user([*parts, picture])])
    (theirs,) = rpc.thread(identity="bo").append([user([file(data * 2, "b.txt")])])
    backup = run("db", "backup").stdout.strip()

    preview = thread("thread/redact", secret=SECRET, dry_run=True)
    assert preview == (done := thread("thread/redact", secret=SECRET))
    (message,) = thread.messages()
    names = [*holding, "wrapped.txt"]
    assert done["removed_attachments"] == [f"{name} in {message['id']}" for name in names]
    assert done["unchecked_attachments"] == [f"an image in {message['id']}"]
    assert done["remaining"] == [f"a file that 'bo' attached to {theirs}"]
    assert message["content"] == [{"type": "text", "text": MASK}] * 6 + [picture]
    assert done["backups"] == [backup]


@pytest.mark.both_engines
def test_what_the_search_misses_is_reported(daemon, monkeypatch):
    rpc, spelt = daemon.start(daemon={"memory_backend": NAME}), quote(json.dumps(SECRET))
    rpc("memory/add", text=f"The code is {spelt}")
    thread = rpc.thread(external_id=spelt)
    ids = thread.append([user(spelt), user([file(spelt.encode(), "a.txt")])])
    monkeypatch.setattr(Spellings, "_spans", lambda self, text: iter(()))
    assert thread("thread/redact", secret=SECRET)["remaining"][:4] == [
        f"a file that 'default' attached to {ids[1]}",
        "the threads of 'default'",
        "the messages of 'default'",
        "the memories of 'default' in the memory backend",
    ]
