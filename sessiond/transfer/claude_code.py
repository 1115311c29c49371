"""Reads a Claude Code log: one session, whose records form a tree by `parentUuid`."""

from collections.abc import Iterable, Iterator
from typing import Any

from sessiond.core.jsontext import Json
from sessiond.transfer import chat
from sessiond.transfer.prompt_queue import PromptQueue
from sessiond.transfer.sources import Skipped
from sessiond.transfer.tree import Node, Tree

_TITLES = {"custom-title": "customTitle", "ai-title": "aiTitle"}
_BOOKKEEPING = {
    *("system", "attachment", "progress", "file-history-snapshot"),
    *("permission-mode", "mode", "agent-name", "last-prompt", "tag", "pr-link", "frame-link"),
    *("started", "result", "relocated", "worktree-state", "bridge-session"),
}


def recognises(record: Json) -> bool:
    marks = ("sessionId", "leafUuid", "parentUuid", "isSnapshotUpdate")
    return "type" in record and any(mark in record for mark in marks)


def read(records: Iterable[Any], name: str, skipped: Skipped) -> Iterator[Tree]:
    session = _Session(skipped)
    for record in records:
        with chat.tolerant(skipped):
            session.take(record)
    session.finish()
    tree = session.tree
    tree.external_id = tree.external_id or name
    summaries = [text for leaf, text in session.summaries if leaf in session.nodes]
    titles = [*(session.titles.get(kind) for kind in _TITLES), *reversed(summaries)]
    tree.title = next(filter(None, titles), None)
    del session  # Its look-up tables take more memory than the tree does.
    yield tree


class _Session:
    """Builds the tree of one Claude Code session from its records, one at a time."""

    def __init__(self, skipped: Skipped) -> None:
        self.tree = Tree("claude-code")
        self.titles: dict[str, str] = {}
        self.summaries: list[tuple[str, str]] = []
        """They describe any session of the project, so each names the record that it ends at."""
        self.nodes: dict[str, Node] = {}
        self._skipped = skipped
        self._last = self.tree.root
        self._seen: set[int] = set()
        self._reply_ids: dict[Node, str] = {}
        self._has_main_chain = False
        self._queue = PromptQueue(skipped)
        self._queue_record: Json | None = None
        """The last record, if it changed the queue."""
        self._session_id = ""

    def take(self, record: Json) -> None:
        kind, uuid = record["type"], chat.string(record.get("uuid"))
        previous, self._queue_record = self._queue_record, None
        if kind in _TITLES:
            self.titles[kind] = chat.string(record[_TITLES[kind]])
        elif kind == "summary":
            self.summaries.append((chat.string(record["leafUuid"]), chat.string(record["summary"])))
        elif kind == "queue-operation":
            self._session_id = chat.string(record.get("sessionId"))
            # Prompts that leave the queue in one millisecond have equal records, side by side.
            if record == previous or not record.get("timestamp") or self._is_new(str(record)):
                self._queue.apply(record)
                self._queue_record = record
        elif kind not in ("user", "assistant", *_BOOKKEEPING):
            chat.count_unknown(self._skipped, kind)
        if not uuid and kind not in ("user", "assistant"):
            return
        if uuid and not self._is_new(uuid, str(record.get("message") or record.get("attachment"))):
            return
        parent = self._parent(record)
        self.nodes[uuid] = parent
        self.nodes[uuid] = self._last = self._attach(record, parent)

    def finish(self) -> None:
        """Add the prompts that were still queued when the log ended."""
        self._queue.close()
        self._after_queued(self.tree.current)
        self.tree.external_id = self.tree.external_id or self._session_id

    def _is_new(self, *content: str) -> bool:
        """Whether a record comes for the first time. A resumed session may write it again."""
        count = len(self._seen)
        self._seen.add(hash(content))
        return len(self._seen) > count

    def _after_queued(self, node: Node) -> Node:
        """Add the prompts that only the queue's records hold, and return the last one's node."""
        for prompt in self._queue.take_unlogged():
            with chat.tolerant(self._skipped):
                node = self.tree.add(node, "", self._request({}, prompt.content, prompt.at))
                self.tree.current = node
        return node

    def _parent(self, record: Json) -> Node:
        """Find the node that a record follows.

        A compaction or a lost line breaks the chain, but not the conversation.
        """
        if parent := record.get("parentUuid") or record.get("logicalParentUuid"):
            return self.nodes.get(parent, self._last)
        is_root = "parentUuid" in record and record.get("subtype") != "compact_boundary"
        return self.tree.root if is_root else self._last

    def _attach(self, record: Json, parent: Node) -> Node:
        is_reply, is_side = record["type"] == "assistant", bool(record.get("isSidechain"))
        reply_id = record["message"].get("id") if is_reply else None
        continues = bool(reply_id) and self._reply_ids.get(parent) == reply_id
        # A queued prompt reaches the model after the results of the calls that it waited for.
        if is_reply and not continues and not is_side:
            parent = self._after_queued(parent)
        tree, messages = self.tree, self._messages(record)
        if not messages:
            return parent
        if continues:
            tree.extend(node := parent, messages)
        else:
            if not is_side and messages[0]["role"] != "tool" and messages[-1]["role"] == "user":
                parent = self._after_queued(parent)
            node = tree.add(parent, chat.string(record.get("uuid")), messages)
        if reply_id:
            self._reply_ids[node] = reply_id
        if not tree.external_id:
            ids = (record.get("sessionId"), record.get("agentId") if is_side else None)
            tree.external_id = "/".join(filter(None, map(chat.string, ids)))
        self._has_main_chain |= not is_side
        if not (is_side and self._has_main_chain):
            tree.current = node
        return node

    def _messages(self, record: Json) -> list[Json]:
        kind, at = record["type"], chat.moment(record.get("timestamp"))
        if kind == "assistant":
            return self._reply(record, at)
        if kind == "user":
            content = record["message"]["content"]
            messages = self._request(record, content, at)
            if not record.get("isSidechain") and not record.get("isCompactSummary"):
                self._queue.note_message(content, begins_turn=not record.get("isMeta"))
            return messages
        if kind == "attachment" and (queued := record["attachment"])["type"] == "queued_command":
            is_typed = queued.get("commandMode", "prompt") == "prompt"
            messages = self._request(
                record | queued | {"isMeta": not is_typed}, queued["prompt"], at
            )
            self._queue.note_message(queued["prompt"], begins_turn=False)
            return messages
        if kind == "system" and record.get("subtype") == "local_command":
            self._queue.note_message(record["content"], begins_turn=True)
            return chat.notice(record["content"], at)
        return []

    def _reply(self, record: Json, at: str | None) -> list[Json]:
        texts, calls = [], []
        for block in chat.blocks(record["message"]["content"]):
            if block["type"] == "text":
                texts.append(block["text"])
            elif block["type"] == "tool_use":
                calls.append(chat.call(block.get("id"), block["name"], block.get("input")))
            elif block["type"] in ("thinking", "redacted_thinking"):
                self.tree.think(block.get("thinking"))
            else:
                chat.count_unknown(self._skipped, block["type"])
        if record.get("isApiErrorMessage") or record["message"].get("model") == "<synthetic>":
            return chat.notice("\n\n".join(texts), at)
        return chat.reply(texts, at, calls)

    def _request(self, record: Json, content: Any, at: str | None) -> list[Json]:
        results, texts, images = [], [], []
        for block in chat.blocks(content):
            if block["type"] == "text":
                texts.append(block["text"])
            elif block["type"] == "tool_result":
                output, failed = block.get("content"), block.get("is_error")
                results.append(chat.result(block.get("tool_use_id"), output, at, failed))
            elif block["type"] == "image":
                source = block["source"]
                url = source.get("url") or f"data:{source['media_type']};base64,{source['data']}"
                images.append(url)
            else:
                chat.count_unknown(self._skipped, block["type"])
        if _is_from_a_person(record):
            return results + chat.request(texts, at, images)
        return results + chat.notice("\n\n".join(texts), at)


def _is_from_a_person(record: Json) -> bool:
    """Whether a person wrote a record that has the user's role.

    A sub-agent's requests are written by the model that started it.
    """
    if record.get("isMeta") or record.get("isCompactSummary"):
        return False
    if isinstance(origin := record.get("origin"), dict):
        return origin.get("kind") in ("human", "cli")
    return not record.get("isSidechain")
