"""Reads the text of a PDF or a Word file. The only module that knows pypdf and mammoth.

It runs in a child process, which is all that bounds a parser's time and memory.
"""

import json
import time
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import Any

from sessiond.core.documents import Document, Flaw
from sessiond.core.text import clean

MAX_CHARS = 2_000_000
PAGES_S = 15
"""Of CPU. No further page is begun after it, so that a long PDF keeps those that were read."""
_MAX_XML_BYTES = 32 * 2**20
_DEEPEST_LEVEL = 8
_MOST_COLUMNS = 63
_CUT = "\n[The rest of the file is left out.]"
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_ENCRYPTED_PACKAGE = "EncryptedPackage".encode("utf-16-le")


def parse(data: bytes) -> bytes:
    """Read a file, and return its `Document` as JSON."""
    try:
        text, flaw = _pdf(data) if data.startswith(b"%PDF-") else _word(data)
    except (MemoryError, RecursionError):
        text, flaw = "", Flaw.TOO_COMPLEX
    except ImportError:
        text, flaw = "", Flaw.NO_READER
    except Exception:  # Parsers raise many kinds.
        text, flaw = "", Flaw.DAMAGED
    if len(text) > MAX_CHARS:
        text, flaw = text[:MAX_CHARS], Flaw.CUT
    text = clean(text).translate(_LIGATURES).strip()
    if text and flaw is Flaw.CUT:
        text += _CUT
    return json.dumps(Document(text, flaw).stored(), ensure_ascii=False).encode()


def _pdf(data: bytes) -> Document:
    from pypdf import PdfReader, errors

    try:
        return _pages(PdfReader(BytesIO(data)).pages)
    except (errors.FileNotDecryptedError, errors.DependencyError):  # AES needs `cryptography`.
        return Document("", Flaw.ENCRYPTED)
    except errors.LimitReachedError:
        return Document("", Flaw.TOO_COMPLEX)


def _pages(pages: Any) -> Document:
    """Read pages, each under its number. One that cannot be read spoils no other."""
    texts: list[str] = []
    size, flaw, failure = 0, None, None
    stop_at = time.process_time() + PAGES_S
    for page in pages:
        if size > MAX_CHARS or time.process_time() > stop_at:
            flaw = Flaw.CUT
            break
        try:
            text = page.extract_text().strip()
            is_blank = not text and not page.images
        except Exception as error:
            text, is_blank, failure = "", False, error
        if not (text or is_blank):
            flaw = Flaw.BLANK_PAGES
        texts.append(text)
        size += len(text)
    if not size:
        if failure:
            raise failure
        return Document("", Flaw.TOO_COMPLEX if flaw is Flaw.CUT else Flaw.NO_TEXT)
    numbered = (f"[Page {n}]\n{text or '(no text)'}" for n, text in enumerate(texts, 1))
    return Document("\n\n".join(numbered) if len(texts) > 1 else texts[0], flaw)


def _word(data: bytes) -> Document:
    if not data.startswith(b"PK"):  # A .docx with a password is kept in the old container too.
        return Document("", Flaw.ENCRYPTED if _ENCRYPTED_PACKAGE in data else Flaw.OLD_WORD)
    with zipfile.ZipFile(BytesIO(data)) as archive:
        members = (each for each in archive.infolist() if each.filename.endswith((".xml", ".rels")))
        if sum(each.file_size for each in members) > _MAX_XML_BYTES:
            return Document("", Flaw.TOO_COMPLEX)
    import mammoth

    # Its own `extract_raw_text` runs lines together, and leaves out notes and the rows of tables.
    found: list[str] = []

    def take_text(document: Any) -> Any:
        found.extend(_WordText(document).blocks())
        return document.copy(children=[])

    mammoth.convert(
        BytesIO(data),
        transform_document=take_text,
        output_format="html",
        include_embedded_style_map=False,
    )
    text = "\n\n".join(filter(str.strip, found))
    return Document(text, None if text else Flaw.NO_TEXT)


class _WordText:
    """Writes a document out with its headings, lists, tables, links, notes and comments."""

    def __init__(self, document: Any) -> None:
        self._document = document
        self._counts: list[int] = []
        """How many items the open list has had at each of its levels."""
        self._notes: dict[tuple[str, str], Any] = {}

    def blocks(self) -> Iterator[str]:
        yield from map(self._text, self._document.children)
        for number, reference in enumerate(list(self._notes.values()), 1):
            yield f"[^{number}]: {self._line(self._document.notes.resolve(reference).body)}"
        for comment in self._document.comments:
            yield f"[Comment by {comment.author_name or 'someone'}: {self._line(comment.body)}]"

    def _text(self, element: Any) -> str:
        from mammoth import documents

        children = getattr(element, "children", ())
        match element:
            case documents.Text():
                return str(element.value)
            case documents.Tab():
                return "\t"
            case documents.Break():
                return "\n"
            case documents.Checkbox():
                return "[x] " if element.checked else "[ ] "
            case documents.NoteReference():
                self._notes[element.note_type, element.note_id] = element
                return f"[^{len(self._notes)}]"
            case documents.Table():
                return "\n".join(self._rows(children))
        text = "".join(map(self._text, children))
        if isinstance(element, documents.Hyperlink) and element.href not in (None, text):
            return f"[{text}]({element.href})"
        is_paragraph = isinstance(element, documents.Paragraph) and text.strip()
        return self._marker(element) + text if is_paragraph else text

    def _rows(self, rows: Iterable[Any]) -> Iterator[str]:
        """Write a table. What a merged cell covers is left empty, so that no value moves left."""
        covered_until: dict[int, int] = {}  # By column: the first row that is free again.
        for number, row in enumerate(rows):
            cells: list[str] = []
            for cell in getattr(row, "children", ()):
                while covered_until.get(len(cells), 0) > number:
                    cells.append("")
                for across in range(min(max(getattr(cell, "colspan", 1), 1), _MOST_COLUMNS)):
                    covered_until[len(cells)] = number + getattr(cell, "rowspan", 1)
                    cells.append("" if across else self._line(getattr(cell, "children", ())))
            while covered_until.get(len(cells), 0) > number:
                cells.append("")
            if cells:
                yield f"| {' | '.join(cells)} |"

    def _line(self, elements: Iterable[Any]) -> str:
        return " ".join(" ".join(map(self._text, elements)).split())

    def _marker(self, paragraph: Any) -> str:
        """Return what begins a heading or an item of a list in Markdown."""
        style, _, level = (paragraph.style_name or "").lower().partition(" ")
        is_heading = style == "heading" and level in tuple("123456")
        if is_heading or not (item := paragraph.numbering):
            self._counts = []
            return "#" * int(level) + " " if is_heading else ""
        depth = min(int(item.level_index), _DEEPEST_LEVEL)
        self._counts = [*self._counts, *[0] * (depth + 1)][: depth + 1]
        self._counts[depth] = self._counts[depth] + 1 if item.is_ordered else 0
        return "  " * depth + (f"{self._counts[depth]}. " if item.is_ordered else "- ")
