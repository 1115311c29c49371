"""One conversation from another program as a tree, and the order in which it is sent.

The current branch comes last, and the others leave it from the deepest point up, so that the daemon
rewinds as seldom as it can. Text waits in a temporary file once there is much of it.
"""

import hashlib
import json
import marshal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from tempfile import SpooledTemporaryFile

from sessiond.core import attachments
from sessiond.core.jsontext import Json
from sessiond.core.text import one_line, shorten
from sessiond.protocol.chat_format import ChatMessage

_IN_MEMORY_BYTES = 8 * 2**20
_TITLE_CHARS = 80


@dataclass(slots=True, eq=False)
class Node:
    """Messages that no branch can part, such as a reply and the results of its calls."""

    parent: "Node | None"
    source_id: str
    children: "list[Node]" = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    last_key: str | None = None


class Tree:
    """One imported conversation with all of its branches, as a reader builds it up."""

    def __init__(self, app: str) -> None:
        self.app = app
        self.external_id = ""
        self.title: str | None = None
        self.created_at: str | None = None
        self.archived = False
        self.root = self.current = Node(None, "")
        self.is_empty = True
        self.current_key: str | None = None
        """Known once the current branch's last message has been listed."""
        self._first_words: dict[bool, str] = {}
        self._callers: dict[str, Node] = {}
        self._time: str | None = None
        self._thoughts: list[str] = []
        self._spool = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115

    def add(self, parent: Node, source_id: str, messages: Sequence[Json]) -> Node:
        """Add messages under `parent`, and return the node that what follows hangs from.

        A result joins the node of its call.
        """
        node = None
        for message in messages:
            caller = self._callers.get(message.get("tool_call_id") or "")
            if caller is parent and not node and not parent.children:
                self.extend(parent, [message])
                continue
            ChatMessage.model_validate(message)
            if node is None:
                parent.children.append(node := Node(parent, source_id))
            self.extend(node, [message])
        return node or parent

    def think(self, text: object) -> None:
        """Keep reasoning to attach to the next reply."""
        if isinstance(text, str) and text.strip():
            self._thoughts.append(text)

    def extend(self, node: Node, messages: Sequence[Json]) -> None:
        for message in messages:
            ChatMessage.model_validate(message)
            self._time = message.get("created_at") or self._time or self.created_at
            more = {"created_at": self._time}
            if self._thoughts and message["role"] == "assistant":
                more["reasoning"] = "\n\n".join(self._thoughts)
            if message["role"] in ("user", "assistant"):
                self._thoughts.clear()
            data = marshal.dumps(message | more)
            node.offsets.append(self._spool.seek(0, 2))
            self._spool.write(len(data).to_bytes(4) + data)
            self.is_empty = False
            for call in message.get("tool_calls") or ():
                if call.get("id"):
                    self._callers[call["id"]] = node
            is_human = message["role"] == "user"
            if is_human not in self._first_words and (text := text_of(message).strip()):
                self._first_words[is_human] = one_line(text[: 10 * _TITLE_CHARS])

    def describe(self) -> Json:
        """Return the conversation's own fields for an import request.

        An untitled conversation is named after its first words.
        """
        words = self._first_words.get(True) or self._first_words.get(False) or ""
        title = shorten(one_line(self.title or ""), 1000) or shorten(words, _TITLE_CHARS)
        return {
            "app": self.app,
            "external_id": self.external_id[-256:],
            "title": title or None,
            "created_at": self.created_at,
            "archived": self.archived,
        }

    def messages(self) -> Iterator[Json]:
        """Yield every message in the order of sending, with its key and its parent's.

        A key covers the message and all before it, so one that changed begins a new branch.
        """
        with self._spool:
            for node in self._in_order():
                key = node.parent.last_key if node.parent else None
                for message in self._read(node):
                    said = [message.get(name) for name in ("role", "content", "tool_calls")]
                    text = json.dumps([key, node.source_id, said], sort_keys=True)
                    digest = hashlib.sha256(text.encode())
                    parent, key = key, digest.hexdigest()[:24]
                    yield message | {"key": key, "parent": parent}
                node.last_key = key
                if node is self.current:
                    self.current_key = key

    def _in_order(self) -> list[Node]:
        trunk = [self.current]
        while parent := trunk[-1].parent:
            trunk.append(parent)
        on_trunk = set(trunk)
        forks = [node for node in trunk if not on_trunk.issuperset(node.children)]
        shared = trunk.index(forks[0]) if forks else 0
        order = trunk[shared:][::-1]
        for fork in forks:
            waiting = [child for child in reversed(fork.children) if child not in on_trunk]
            while waiting:
                order.append(waiting.pop())
                waiting += reversed(order[-1].children)
        return order + trunk[:shared][::-1]

    def _read(self, node: Node) -> list[Json]:
        """Read a node's messages from the spool, and join those that belong together.

        Logs write one reply in several pieces, at times with results in between.
        """
        found: list[Json] = []
        for offset in node.offsets:
            self._spool.seek(offset)
            message = marshal.loads(self._spool.read(int.from_bytes(self._spool.read(4))))
            if found and found[0]["role"] == message["role"] == "assistant":
                found[0] = _joined(found[0], message)
            elif found and _is_more_output(found[-1], message):
                found[-1]["content"] = f"{text_of(found[-1])}\n\n{text_of(message)}"
            else:
                found.append(message)
        return found


def text_of(message: Json) -> str:
    content = message.get("content")
    return attachments.text_of(content) if isinstance(content, list) else content or ""


def _is_more_output(first: Json, second: Json) -> bool:
    """Whether two messages are results of the same call.

    Only one result of a call is sent to a model, and ChatGPT's tools answer in several.
    """
    return bool(call_id := first.get("tool_call_id")) and call_id == second.get("tool_call_id")


def _joined(first: Json, second: Json) -> Json:
    thoughts = filter(None, (first.get("reasoning"), second.get("reasoning")))
    return first | {
        "reasoning": "\n\n".join(thoughts) or None,
        "content": "\n\n".join(filter(None, map(text_of, (first, second)))),
        "tool_calls": [*(first.get("tool_calls") or ()), *(second.get("tool_calls") or ())],
    }
