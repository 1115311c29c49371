"""Reads a Claude.ai export: conversations, each a list of `chat_messages`."""

from collections.abc import Iterable, Iterator
from typing import Any

from sessiond.core.jsontext import Json
from sessiond.transfer import chat
from sessiond.transfer.sources import Skipped
from sessiond.transfer.tree import Node, Tree


def recognises(record: Json) -> bool:
    return isinstance(record.get("chat_messages"), list)


def read(conversations: Iterable[Any], name: str, skipped: Skipped) -> Iterator[Tree]:
    return chat.each_tree(conversations, _tree, skipped)


def _tree(conversation: Json, skipped: Skipped) -> Tree:
    tree = Tree("claude-ai")
    tree.external_id = str(conversation["uuid"] or conversation["created_at"])
    tree.title = chat.string(conversation.get("name"))
    tree.created_at = chat.moment(conversation.get("created_at"))
    nodes: dict[str, Node] = {}
    for given in conversation["chat_messages"]:
        with chat.tolerant(skipped):
            uuid, parent_id = chat.string(given.get("uuid")), given.get("parent_message_uuid")
            # Older exports name no parents, and newer ones give the first a made-up one.
            node = nodes.get(parent_id, tree.root) if parent_id else tree.current
            nodes[uuid] = node
            for message in _messages(given, tree, skipped):
                node = tree.add(node, uuid, [message])
            nodes[uuid] = tree.current = node
    leaf = chat.string(conversation.get("current_leaf_message_uuid"))
    tree.current = nodes.get(leaf, tree.current) if leaf else tree.current
    return tree


def _messages(message: Json, tree: Tree, skipped: Skipped) -> Iterator[Json]:
    """Convert one exported message to chat messages.

    One reply holds a whole turn: text, calls and their results, in the order they happened.
    """
    at = chat.moment(message.get("created_at"))
    texts: list[str] = []
    calls: list[Json] = []
    for block in chat.blocks(message.get("content") or message.get("text")):
        if block["type"] in ("text", "voice_note"):
            texts.append(block["text"])
        elif block["type"] == "tool_use":
            calls.append(chat.call(block.get("id"), block["name"], block.get("input")))
        elif block["type"] == "tool_result":
            yield from chat.reply(texts, at, calls)
            texts, calls = [], []
            output, failed = block.get("content"), block.get("is_error")
            yield chat.result(block.get("tool_use_id"), output, at, failed)
        elif block["type"] == "thinking":
            tree.think(block.get("thinking"))
        elif block["type"] != "token_budget":
            chat.count_unknown(skipped, block["type"])
    if message["sender"] == "human":
        files = [*(message.get("files") or ()), *(message.get("attachments") or ())]
        yield from chat.attached(
            ((f.get("file_name"), f.get("extracted_content")) for f in files), at
        )
        yield from chat.typed(texts, at) or chat.typed([chat.string(message.get("text"))], at)
    else:
        yield from chat.reply(texts, at, calls)
