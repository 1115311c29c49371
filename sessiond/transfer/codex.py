"""Reads a Codex rollout: one session, as the items that its model was sent and wrote."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from sessiond.core.jsontext import Json
from sessiond.transfer import chat
from sessiond.transfer.sources import Skipped
from sessiond.transfer.tree import Node, Tree

_ENVELOPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_BOOKKEEPING = ("turn_context", "world_state", "inter_agent_communication_metadata", "state")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output", "tool_search_output")
_HOSTED_CALLS = ("web_search_call", "image_generation_call")


def recognises(record: Json) -> bool:
    is_enveloped = record.get("type") in _ENVELOPES and "payload" in record
    return is_enveloped or _is_early_header(record)


def _is_early_header(record: Json) -> bool:
    """Whether a record is the bare header that the first releases wrote before bare items."""
    return record.keys() >= {"id", "timestamp", "instructions"} and "type" not in record


def read(records: Iterable[Any], name: str, skipped: Skipped) -> Iterator[Tree]:
    rollout = _Rollout(skipped)
    for record in records:
        with chat.tolerant(skipped):
            rollout.take(record)
    rollout.keep_shown()
    rollout.tree.external_id = rollout.tree.external_id or name
    yield rollout.tree


class _Rollout:
    """Builds the tree of one Codex session from its records, one at a time."""

    def __init__(self, skipped: Skipped) -> None:
        self.tree = Tree("codex")
        self._skipped = skipped
        self._open_reply: Node | None = None
        self._turn_starts: list[Node] = []
        self._is_sub_agent = False
        self._unshown: deque[str] = deque(maxlen=8)
        """Items in the user's role since the model's last, that no event has repeated."""
        self._shown: tuple[str, str | None] | None = None
        """A request, and its time, that was shown on the screen and that no item has held yet."""

    def take(self, record: Json) -> None:
        kind = "session_meta" if _is_early_header(record) else record.get("type")
        kind, payload = kind or record["record_type"], record.get("payload", record)
        tree, at = self.tree, chat.moment(record.get("timestamp"))
        if kind == "session_meta":
            if not tree.external_id:
                tree.external_id, tree.created_at = chat.string(payload["id"]), at
                source = payload.get("source")
                self._is_sub_agent = isinstance(source, dict) and "subagent" in source
        elif kind == "event_msg":
            self._event(payload, at)
        elif kind == "compacted":
            self._add(chat.notice(payload.get("message") or "", at))
        elif kind == "response_item" or (payload is record and kind not in _BOOKKEEPING):
            self._item(payload, at)
        elif kind not in _BOOKKEEPING:
            chat.count_unknown(self._skipped, kind)

    def keep_shown(self) -> None:
        """Add the request that only an event recorded, if there is one."""
        if self._shown:
            (text, at), self._shown = self._shown, None
            self._request([text], at, [])

    def _event(self, event: Json, at: str | None) -> None:
        """Apply a request, a renaming or a rollback. Other events only repeat the items."""
        if event["type"] == "user_message":  # Its item may come before it, after it or never.
            self.keep_shown()
            text = chat.string(event.get("message")).strip()
            if item := next((said for said in reversed(self._unshown) if text in said), None):
                self._unshown.remove(item)
            elif text:
                self._shown = (text, at)
        elif event["type"] == "thread_name_updated":
            self.tree.title = chat.string(event["thread_name"])
        elif event["type"] == "thread_rolled_back":
            self.keep_shown()
            for _ in range(min(event["num_turns"], len(self._turn_starts))):
                self.tree.current, self._open_reply = self._turn_starts.pop(), None

    def _item(self, item: Json, at: str | None) -> None:
        kind = item["type"]
        if item.get("role") not in ("user", "developer", "system") and kind != "ghost_snapshot":
            self.keep_shown()
            self._unshown.clear()
        if kind in ("message", "agent_message"):
            self._message(item, at)
        elif kind in _CALLS:
            arguments = item.get("arguments") or item.get("action") or {"input": item.get("input")}
            name = item.get("name") or kind.removesuffix("_call")
            self._say(chat.reply([], at, [chat.call(item.get("call_id"), name, arguments)]))
        elif kind in _OUTPUTS:
            output = item.get("output", item.get("tools"))
            self._add([chat.result(item.get("call_id"), output, at)])
        elif kind in _HOSTED_CALLS:  # The provider ran it, and the log has only its status.
            name, call_id = kind.removesuffix("_call"), item.get("id") or f"hosted_{at}"
            arguments = item.get("action") or {"prompt": item.get("revised_prompt")}
            self._say(chat.reply([], at, [chat.call(call_id, name, arguments)]))
            self._add([chat.result(call_id, item.get("status"), at)])
        elif kind == "reasoning":
            self.tree.think(chat.flattened(item.get("content") or item.get("summary")))
        elif kind not in ("ghost_snapshot", "compaction"):
            chat.count_unknown(self._skipped, kind)

    def _message(self, item: Json, at: str | None) -> None:
        role, parts = item.get("role"), chat.blocks(item["content"])
        texts = [part["text"] for part in parts if "text" in part]
        if role == "assistant":
            self._say(chat.reply(texts, at))
        elif role == "user":
            said = "".join(text for text in texts if not chat.CODEX_IMAGE.fullmatch(text))
            if self._shown and self._shown[0] in said:
                self._shown = None
            else:
                self._unshown.append(said)
            self._request(texts, at, [part["image_url"] for part in parts if part.get("image_url")])
        else:
            self._add(chat.notice("\n\n".join(texts), at))

    def _request(self, texts: list[str], at: str | None, images: list[str]) -> None:
        if self._is_sub_agent:
            self._add(chat.notice("\n\n".join(texts), at))
            return
        messages = chat.request(texts, at, images)
        if messages and messages[-1]["role"] == "user":
            self._turn_starts.append(self.tree.current)
        self._add(messages)

    def _say(self, messages: list[Json]) -> None:
        if self._open_reply:
            self.tree.extend(self._open_reply, messages)
        elif messages:
            self._add(messages)
            self._open_reply = self.tree.current

    def _add(self, messages: list[Json]) -> None:
        if messages:
            self.tree.current = self.tree.add(self.tree.current, "", messages)
            self._open_reply = None
