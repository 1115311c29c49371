"""JSON from another program: an A2A message, a page's snapshot, a model list or a tool's result."""

from contextlib import suppress

from a2a.types import Message
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError
from google.protobuf.json_format import ParseDict

from sessiond.browsing.snapshots import read_snapshot
from sessiond.config.settings import ModelSettings
from sessiond.core import jsontext
from sessiond.core.sites import Sites
from sessiond.http.a2a import parts
from sessiond.protocol.params import TurnStart
from sessiond.providers.catalogue import listing
from sessiond.tools.mcp_results import result_text
from tests.fuzz.common import assert_storable, json_lines

_PAGE = "https://shop.example/a"
_TEXT_FIELDS = ("role", "name", "text", "ref", "url", "baseURI", "placeholder", "cursor")

WORDS = [
    *_TEXT_FIELDS,
    *("children", "checked", "selected", "disabled", "pointer", "link", "radio", "row", "list"),
    *("listbox", "option", "combobox", "generic", "heading", "javascript:", "//[", "#", '"', "\n"),
    *("raw", "data", "mediaType", "filename", "image/png", "audio/wav", ";", ",", "https://"),
    *("id", "created", "state", "type", "vlm", "max_context_length", "max_model_len", "max_tokens"),
    *("completion", "capabilities", "vision", "supported_parameters", "result", "1e-400", "nan"),
]


def seeds():
    file = {"raw": "YQ==", "mediaType": "text/plain; charset=utf-8", "filename": "a"}
    image = {"url": "https://a.example/b.png", "mediaType": "image/png"}
    yield json_lines({"parts": [{"text": "a"}, {"data": {"b": [1, 0.5]}}, file, image]})
    options = [{"role": "option", "name": "S", "selected": True}, {"role": "option", "name": "M"}]
    link = {"role": "link", "ref": "e1", "name": "More", "url": "/b"}
    row = {"role": "row", "children": [{"role": "cell", "children": ["Kettle", link]}]}
    choice = {"role": "combobox", "ref": "e2", "name": "Size", "children": options}
    field = {"role": "textbox", "ref": "e3", "placeholder": "Town", "text": "Ely"}
    yield json_lines({"children": [row, choice, field, {"role": "checkbox", "ref": "e4"}, "End"]})
    model = {"id": "a", "created": 5, "context_length": 8192, "pricing": {"prompt": "0.000001"}}
    yield json_lines({"data": [model, {"id": "models/b", "meta": {"n_ctx": 4096}}]})
    loaded = {"models": [{"name": "a", "context_length": 4096}], "parameters": "num_ctx 4096"}
    yield json_lines(loaded | {"default_generation_settings": {"n_ctx": 4096}, "capabilities": []})
    yield json_lines({"result": [1, {"a": True}]})


def check(data):
    text = data.decode(errors="replace")
    _check_models(text)
    try:
        value = jsontext.loads(text)
    except ValueError:
        return
    if value is not None:
        assert result_text([text], value) == text, "a result was repeated"
        assert jsontext.loads(result_text([], value)) == value
    if isinstance(value, dict) and "parts" in value:
        _check_message(value)
    if isinstance(value, dict) and _is_node(value):
        _check_snapshot(value)


def _check_models(text):
    """What is read of a server's pages can be stored, and would be accepted as settings."""
    listed, loaded = listing.read_listing(text), listing.read_ollama_loaded(text)
    single = [listing.read_ollama_model(text), listing.read_llama_cpp_props(text)]
    assert_storable([listed, loaded, single])
    assert sorted(listing.newest_first(text)) == sorted(listed)
    for facts in (*listed.values(), *loaded.values(), *single):
        ModelSettings.model_validate(facts, strict=True)


def _check_message(value):
    """It is refused in A2A's terms, or each of its parts reaches a turn."""
    try:
        message = ParseDict(value, Message())
    except Exception:  # The SDK refuses it.
        return
    with suppress(ContentTypeNotSupportedError, InvalidParamsError):
        content = parts.content_of(message)
        assert_storable(content)
        assert len(TurnStart(thread_id="t", content=content).content) == len(message.parts)


def _is_node(node):
    """Whether it has the browser's types. A page chooses only the texts and the tree's shape."""
    return isinstance(node, str) or (
        isinstance(node, dict)
        and all(isinstance(node.get(name, ""), str) for name in _TEXT_FIELDS)
        and isinstance(children := node.get("children", []), list)
        and all(map(_is_node, children))
    )


def _with_roles(node):
    if isinstance(node, str):
        return node
    children = {"children": list(map(_with_roles, node["children"]))} if "children" in node else {}
    return {"role": "generic"} | node | children


def _check_snapshot(node):
    """A page cannot add a line to an item, close its quotation, or offer a forbidden link."""
    nodes = [_with_roles(node)]
    for item in read_snapshot(nodes, _PAGE, Sites(_PAGE).allows):
        assert_storable(item.text)
        assert len(item.text.splitlines()) == 1
        if item.verb:
            assert item.target and len(item.text) < 300 and item.text.count('"') in (2, 4, 6)
    if not any(word in jsontext.dumps(node).lower() for word in ("script:", "about:", "\\")):
        items = read_snapshot(nodes, _PAGE, lambda _: False)
        assert not any(item.verb and item.text.startswith("Follow") for item in items)
