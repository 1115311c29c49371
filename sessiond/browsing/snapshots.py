"""Reads a page's accessibility tree as lines of text and actions, in the page's order. No I/O."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any
from urllib.parse import urljoin

from sessiond.core.text import clean, one_line, shorten

Node = dict[str, Any] | str

_CLICKED = {"link", "button", "tab", "menuitem", "option", "treeitem"}
_TICKED = {"checkbox", "radio", "switch", "menuitemcheckbox", "menuitemradio"}
_TYPED = {"textbox", "searchbox", "spinbutton", "slider", "combobox"}
_ONE_LINE = {"paragraph", "heading", "row", "listitem"}
_NAME_CHARS, _NEAR_CHARS, _NEAR_PIECES = 80, 60, 8
_SHORT_LIST = 12


@dataclass(frozen=True)
class Item:
    """A line of a page's text or, with a `verb`, something that can be done to a control."""

    text: str
    verb: str = ""
    target: str = ""
    """The driver's name for the control. An option of a list adds `_` and its place."""
    near: str = ""
    """The text around the control, which tells it from others of the same name."""


def read_snapshot(nodes: Sequence[Node], url: str, allows: Callable[[str], bool]) -> list[Item]:
    """List a page's text and actions. A link to a site that is not allowed is only text.

    The options of a long list come last, so that they do not push a form's fields apart.
    """
    reader = _Reader(allows)
    reader.read({"children": nodes}, url, "", is_inline=False)
    items = [*reader.items, *reader.long_lists]
    counts = Counter(item.text for item in items if item.verb)
    return [
        replace(item, text=f"{item.text} (by {_quoted(item.near, _NEAR_CHARS)})")
        if item.verb and item.near and counts[item.text] > 1
        else item
        for item in items
    ]


class _Reader:
    """Walks one tree, and collects its items."""

    def __init__(self, allows: Callable[[str], bool]) -> None:
        self.items: list[Item] = []
        self.long_lists: list[Item] = []
        self._allows = allows
        self._links: set[tuple[str, str]] = set()

    def read(self, node: dict[str, Any], base: str, near: str, is_inline: bool) -> None:
        """Add a node's items. With `is_inline`, its text is in a line that was added already."""
        role, children = node.get("role"), node.get("children") or ()
        base = node.get("baseURI") or base
        if _is_control(node):
            self._add_control(node, base, near)
            if role in _TYPED or role == "listbox":
                return
            is_inline = True
        elif not is_inline and (role in _ONE_LINE or not children) and not _holds_lines(node):
            if role == "heading" or any(_words(node, with_controls=False)):
                cells = children if role == "row" and children else [node]
                self._add_line(" | ".join(" ".join(_words(cell)) for cell in cells))
            is_inline = True
        elif not is_inline:
            self._add_line(node.get("name", ""))
        labels = {each.get("name") for each in children if not isinstance(each, str)}
        if children and not _is_control(node):
            around = node.get("name") or _first_words(node)
            near = near if around in labels or not around else around
        for child in children:
            if not isinstance(child, str):
                self.read(child, base, near, is_inline)
            elif not is_inline and child not in labels:
                self._add_line(child)

    def _add_line(self, text: str, target: str = "") -> None:
        if text := clean(one_line(text)):
            self.items.append(Item(text, target=target))

    def _add_control(self, node: dict[str, Any], base: str, near: str) -> None:
        role, ref = node["role"], node.get("ref")
        options = [each for each in node.get("children") or () if _is_native_option(each)]
        own = "" if role in _TYPED or options else _first_words(node)
        label = node.get("name") or node.get("placeholder") or own
        name, near = _quoted(label), f" {near} ".replace(f" {label} ", " ", 1).strip()

        def add(verb: str, text: str) -> None:
            self.items.append(Item(text, verb, str(ref), near))

        if not ref or node.get("disabled"):
            self._add_line(f"{name} is not available.")
        elif options:
            self._add_list(name, ref, options, near)
        elif role in _TYPED:
            value = node.get("text")
            add("type", f"Type into {name} (now {_quoted(value) if value else 'empty'})")
            if value:
                add("submit", f"Press Enter in {name}")
            if role == "combobox":
                add("click", f"Open the list {name}")
        elif role == "radio" and node.get("checked"):
            self._add_line(f"{name} is chosen.", ref)
        elif role in _TICKED:
            verb = "Choose" if role == "radio" else "Untick" if node.get("checked") else "Tick"
            add("click", f"{verb} {name}")
        elif role == "link":
            url = _joined(base, node.get("url") or "#")
            if not (url.startswith(("javascript:", "about:")) or self._allows(url)):
                self._add_line(f"{name} leads to a site that is not allowed.")
            elif (name, url) not in self._links or url.startswith("javascript:") or "#" in url:
                self._links.add((name, url))
                add("click", f"Follow the link {name}")
        elif role != "listbox":
            states = (f" ({s})" for s in ("selected", "expanded", "pressed") if node.get(s))
            add("click", f"Click {name}{''.join(states)}")

    def _add_list(self, name: str, ref: str, options: list[dict[str, Any]], near: str) -> None:
        chosen = ", ".join(_quoted(o.get("name", "")) for o in options if o.get("selected"))
        is_long = len(options) > _SHORT_LIST
        more = " Its other choices are at the end of the page." if is_long else ""
        self._add_line(f"{name} is set to {chosen or 'nothing'}.{more}", ref)
        (self.long_lists if is_long else self.items).extend(
            Item(f"Set {name} to {_quoted(o.get('name', ''))}", "select", f"{ref}_{place}", near)
            for place, o in enumerate(options)
            if not (o.get("selected") or o.get("disabled"))
        )


def _is_native_option(node: Node) -> bool:
    return not isinstance(node, str) and node.get("role") == "option" and "ref" not in node


def _is_control(node: dict[str, Any]) -> bool:
    role = node.get("role")
    if role == "listbox":
        return any(map(_is_native_option, node.get("children") or ()))
    is_summary = role == "generic" and "name" in node and "children" not in node
    is_known = role in _CLICKED or role in _TICKED or role in _TYPED
    return is_known or is_summary or node.get("cursor") == "pointer"


def _holds_lines(node: dict[str, Any]) -> bool:
    """Whether a row or an item is only there for layout, with lists or tables inside it."""
    return any(
        not isinstance(each, str) and (each.get("role") in ("list", "table") or _holds_lines(each))
        for each in node.get("children") or ()
    )


def _words(node: Node, with_controls: bool = True) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    elif with_controls or not _is_control(node):
        children = node.get("children")
        if own := node.get("name") if _is_control(node) or not children else None:
            yield own
        if node.get("role") in _TYPED or (own and _is_control(node)):
            return
        if (text := node.get("text")) and text != own:
            yield text
        for child in children or ():
            yield from _words(child, with_controls)


def _first_words(node: Node) -> str:
    return " ".join(dict.fromkeys(islice(_words(node), _NEAR_PIECES)))


def _joined(base: str, url: str) -> str:
    try:
        return urljoin(base, url) + "#" * (url == "#")
    except ValueError:
        return ""


def _quoted(text: str, limit: int = _NAME_CHARS) -> str:
    """Quote a page's words. They cannot close the quotation, and so pass for ours."""
    return '"' + shorten(clean(one_line(text[: 4 * limit])), limit).replace('"', "'") + '"'
