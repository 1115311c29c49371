"""A user's file or paste: a zip to import, an attachment, or the `env` file and a key for it."""

import functools
import gzip
import tempfile
import zipfile
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from sessiond.cli.files.import_progress import Importer
from sessiond.config import env_file
from sessiond.config.keys import pasted_key
from sessiond.core import attachments, file_texts
from sessiond.core.errors import InvalidParams
from sessiond.prompt import images
from sessiond.transfer import sources
from tests.fuzz.common import assert_storable
from tests.support.pictures import file_part, noise, opened, saved

_MAX_PX, _MAX_BYTES = 20, 1500
_NAME = "LAB_KEY"
_PACKINGS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)

WORDS = [
    *(_NAME, f"\n{_NAME}=", "\nB=", "export ", "set ", "$env:", "=", "'", '"', "\\", " #", "${B}"),
    *("\n", "\r", "\r\n", " ", "\u200b", "\ufeff", "\u2028", "\x0c", "é", "IEND", "tRNS", "Exif"),
]


def seeds():
    yield f"'sk-a b'\nexport {_NAME}=old # mine\nB=\"two\nlines\"\nC='open\n".encode()
    yield f'{_NAME}="sk\\"1"\r\n# a comment\r\nB=2'.encode()
    for packing in _PACKINGS:
        with zipfile.ZipFile(file := BytesIO(), "w", packing) as archive:
            for name in ("a.json", "é/b.jsonl"):
                archive.writestr(zipfile.ZipInfo(name), '[{"role": "user"}]', packing)
        yield file.getvalue()
    yield gzip.compress(b"text", mtime=0)
    yield "text".encode("utf-16")
    small, turned = noise((4, 3)).resize((24, 18), 0), noise((1, 1)).getexif()
    turned[0x0112] = 6
    yield saved(small, "JPEG", exif=turned, progressive=True)
    yield saved(small, "WEBP")
    yield saved(small, "GIF", save_all=True, append_images=[small.rotate(90)], transparency=0)
    for mode in ("P", "RGBA", "I;16"):
        yield saved(small.convert("L").convert(mode))


def check(data):
    if data.startswith(b"PK"):
        _check_zip(data)
    found = _check_attachment(data)
    if found and found.media_type == "text/plain":
        pasted, _, text = found.data.decode().partition("\n")
        _check_env_file(pasted, text)


class _Reading(Importer):
    """Reads a file to its end. The `importers` target takes over from there."""

    def _send(self, values, report):
        list(values)


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="fuzz-")


def _check_zip(data):
    """Whatever is wrong with it goes in a report."""
    (path := Path(_folder().name, "export.zip")).write_bytes(data)
    for source in sources.find(path):
        report = _Reading(None, None, None, None, lambda _: None).run(source)
        assert all(error.strip(". ") for error in report.errors)


def _check_attachment(data):
    part = file_part("a", data)
    assert file_texts.payload_bytes(part["file"]["file_data"]) == data
    assert data.decode(errors="replace") in list(file_texts.texts(data, 8))
    assert_storable(attachments.describe([part]))
    found = attachments.read(part)
    if found and found.media_type.startswith("image/"):
        _check_image(found)
    return found


def _check_image(given):
    try:
        fitted = images.fit(given, _MAX_PX, _MAX_BYTES).image
    except (images.BrokenImage, images.ImageTooLarge):
        return
    assert len(fitted.data) <= _MAX_BYTES and max(opened(fitted.data).size) <= _MAX_PX
    assert attachments.read(file_part("a", fitted.data)) == fitted
    assert images.fit(fitted, _MAX_PX, _MAX_BYTES).image == fitted


def _check_env_file(pasted, text):
    """A key that is accepted reads back, and setting or removing it changes no other variable."""
    assert "".join(entry.text for entry in env_file.entries(text)) == text
    keys = [None]
    with suppress(InvalidParams):
        keys.append(pasted_key(pasted, _NAME))
    for key in keys:
        try:
            after = _values(env_file.with_value(text, _NAME, key))
        except env_file.OpenQuote:
            assert any(e.is_broken and set(e.text) & set("'\"") for e in env_file.entries(text))
            continue
        assert after.pop(_NAME, None) == key
        assert after == {name: value for name, value in _values(text).items() if name != _NAME}


def _values(text):
    named = {entry.name: entry for entry in env_file.entries(text)}
    return {name: entry.value for name, entry in named.items() if name and entry.value}
