"""Reads a citation in any provider's shape. No I/O."""

from dataclasses import replace
from typing import Any

from sessiond.core.messages import Annotation
from sessiond.core.text import clean, shorten

_MAX_URL, _MAX_TITLE, _MAX_QUOTE = 4000, 500, 4000


def read(given: dict[str, Any]) -> Annotation | None:
    """Read what a citation says of its source. Return None if it names none.

    Apps make a link of its `url`, so any other address than a web page's becomes its title.
    """

    def first(limit: int, *names: str) -> str | None:
        texts = (text for name in names if isinstance(text := given.get(name), str) and text)
        return shorten(clean(next(texts, "")), limit) or None

    address = first(_MAX_URL + 1, "url", "source") or ""
    is_link = address.lower().startswith(("https://", "http://")) and len(address) <= _MAX_URL
    title = first(_MAX_TITLE, "title", "document_title", "filename")
    if not title and type(index := given.get("document_index")) is int:
        title = f"Document {index + 1}"
    found = Annotation(
        "url_citation" if is_link else "file_citation",
        url=address if is_link else None,
        title=title or (None if is_link else first(_MAX_TITLE, "url", "source")),
        cited_text=first(_MAX_QUOTE, "cited_text", "content", "snippet"),
        file_id=first(_MAX_TITLE, "file_id"),
    )
    return found if found.url or found.title or found.file_id else None


def span_of(given: dict[str, Any], offset: int) -> tuple[int, int] | None:
    """Read the span of an OpenAI annotation, whose text begins at `offset` in the reply."""
    start, end = (given.get(name, given.get("index")) for name in ("start_index", "end_index"))
    if type(start) is int and type(end) is int and 0 <= start <= end < 2**31 and end:
        return offset + start, offset + end
    return None  # Some servers that know no span send zeros.


def placed(cited: Annotation, span: tuple[int, int] | None) -> Annotation:
    return replace(cited, start_index=span[0], end_index=span[1]) if span else cited
