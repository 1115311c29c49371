"""Reads a ChatGPT export: conversations, each a `mapping` of nodes that name their parents."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from sessiond.core.jsontext import Json
from sessiond.transfer import chat
from sessiond.transfer.chatgpt_markers import readable
from sessiond.transfer.sources import Skipped
from sessiond.transfer.tree import Node, Tree

_REASONING = ("thoughts", "reasoning_recap")
_TEXT_FIELDS = (
    *("title", "url", "text", "result", "summary"),
    *("user_profile", "user_instructions", "model_set_context"),
)


def recognises(record: Json) -> bool:
    return isinstance(record.get("mapping"), dict)


def read(conversations: Iterable[Any], name: str, skipped: Skipped) -> Iterator[Tree]:
    return chat.each_tree(conversations, _tree, skipped)


def _tree(conversation: Json, skipped: Skipped) -> Tree:
    tree, mapping = Tree("chatgpt"), conversation["mapping"]
    known_as = conversation.get("conversation_id") or conversation.get("id") or min(mapping)
    tree.external_id = str(known_as)
    tree.title = chat.string(conversation.get("title"))
    tree.created_at = chat.moment(conversation.get("create_time"))
    tree.archived = bool(conversation.get("is_archived"))

    children: dict[str | None, list[str]] = defaultdict(list)
    for node_id, entry in mapping.items():
        parent_id = entry.get("parent") if isinstance(entry, dict) else None
        children[parent_id if parent_id in mapping else None].append(node_id)
    nodes: dict[str, Node] = {}
    waiting = [(node_id, tree.root, "") for node_id in reversed(children[None])]
    while waiting:
        node_id, node, call_id = waiting.pop()
        with chat.tolerant(skipped):
            if given := mapping[node_id].get("message"):
                messages = _messages(given, node_id, call_id, tree, skipped)
                node = tree.add(node, node_id, messages)
                for message in messages:
                    if message["role"] in ("user", "assistant"):
                        call_id = node_id if message.get("tool_calls") else ""
        nodes[node_id] = tree.current = node
        waiting += [(child, node, call_id) for child in reversed(children[node_id])]
    if lost := len(mapping) - len(nodes):
        skipped["malformed"] += lost
    tree.current = nodes.get(chat.string(conversation.get("current_node")), tree.current)
    return tree


def _messages(
    message: Json, node_id: str, call_id: str, tree: Tree, skipped: Skipped
) -> list[Json]:
    """Convert one node's message to chat messages.

    A call has no id of its own: it is a message to a tool, and the tool's messages follow.
    """
    role, content = message["author"]["role"], message["content"]
    at, metadata = chat.moment(message.get("create_time")), message.get("metadata") or {}
    if content.get("content_type") in _REASONING:
        for thought in content.get("thoughts") or ():
            tree.think(thought.get("content"))
        return []
    text = _text(content)
    if role == "tool" and call_id:
        return [chat.result(call_id, text, at)]
    if role == "assistant" and (tool := message.get("recipient") or "all") != "all":
        arguments = text if text.lstrip().startswith("{") else {"input": text}
        return chat.reply([], at, [chat.call(node_id, tool, arguments)])
    if role == "assistant" and content.get("content_type") != "model_editable_context":
        return chat.reply([readable(text, metadata)], at)
    is_hidden = metadata.get("is_visually_hidden_from_conversation")
    if role == "user" and not is_hidden and content.get("content_type") != "user_editable_context":
        files = [each for each in metadata.get("attachments") or () if isinstance(each, dict)]
        named = chat.attached(((each.get("name") or "a file", "") for each in files), at)
        if not text and content.get("content_type") not in ("text", "multimodal_text"):
            chat.count_unknown(skipped, content.get("content_type"))
        return named + chat.typed([text], at)
    return chat.notice(text, at)


def _text(content: Json) -> str:
    pieces = [content.get(name) for name in _TEXT_FIELDS]
    for part in content.get("parts") or ():
        if not isinstance(part, dict):
            pieces.append(part)
        elif part.get("content_type") == "image_asset_pointer":
            pieces.append("[an image]")
        else:
            pieces.append(part.get("text"))
    text = "\n".join(filter(None, map(chat.string, pieces)))
    has_file = any(
        isinstance(part, dict) and "text" not in part for part in content.get("parts") or ()
    )
    return text or ("[an attachment]" if has_file else "")
