"""Turns the markers in ChatGPT's replies into the names and links that its app shows for them.

A marker is a kind and its arguments, between characters of Unicode's private use area. Older
citations stand in lenticular brackets.
"""

import json
import re
from contextlib import suppress

from sessiond.core.jsontext import Json
from sessiond.transfer import chat

_MARKER = re.compile("\ue200[^\ue200\ue201]*\ue201|【[^【】]*】|[\ue203\ue204\ue206]")
_SEPARATOR = "\ue202"
_MAX_CITATION_CHARS = 1000


def readable(text: str, metadata: Json) -> str:
    """Replace each marker with what the metadata gives for it, or else with the names in it."""
    given: dict[str, str] = {}
    with suppress(AttributeError, TypeError):  # An odd citation must not cost the reply.
        for citation in metadata.get("citations") or ():
            source, start = citation.get("metadata") or {}, citation.get("start_ix") or 0
            marker = text[start : min(citation.get("end_ix") or 0, start + _MAX_CITATION_CHARS)]
            if marker.startswith("【") and source.get("url"):
                given[marker] = f" ([{source.get('title') or source['url']}]({source['url']}))"
        for reference in metadata.get("content_references") or ():
            given.setdefault(reference.get("matched_text"), chat.string(reference.get("alt")))

    def replacement(found: re.Match[str]) -> str:
        if (marker := found[0]).startswith("【"):  # Chinese and Japanese prose has these too.
            return given.get(marker, marker)
        return given.get(marker) or _names(marker)

    return _MARKER.sub(replacement, text)


def _names(marker: str) -> str:
    """Return what a marker names. One that only points at a search result names nothing."""
    kind, *arguments = marker[1:-1].split(_SEPARATOR)
    if not arguments:
        return ""
    if kind in ("url", "video", "navlist"):
        label, target = arguments[0], arguments[-1]
        is_link = len(arguments) > 1 and target.startswith(("http://", "https://"))
        return f"[{label}]({target})" if is_link else label
    try:
        if kind.endswith("entity"):  # Its kind or its id, its name, then a description.
            described = json.loads(arguments[0])
            return str(described[:2][-1] if isinstance(described, list) else described["name"])
        if kind == "products":
            return ", ".join(product[1] for product in json.loads(arguments[0])["selections"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return arguments[0]
    return ""
