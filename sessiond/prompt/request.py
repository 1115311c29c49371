"""A generation's request, kept as encoded fragments so that a turn encodes only what is new."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sessiond.config.models import Model
from sessiond.core.generations import Generation
from sessiond.core.memories import Note
from sessiond.core.messages import Message, awaits_results, groups, pair_results
from sessiond.prompt.dialogue import Bookmark, Dialogue
from sessiond.prompt.prefix import native_tools, system_segments
from sessiond.protocol.options import Chosen
from sessiond.providers.formats.registry import wire_of
from sessiond.providers.formats.request_base import system_texts
from sessiond.providers.types import Outgoing, RequestParts


class _Checkpoint(NamedTuple):
    """The state of a builder just before it took a user's message."""

    depth: int
    taken: int
    fragments: int
    dialogue: Bookmark


class RequestBuilder:
    """Builds a generation's request bodies, and keeps each message encoded for the next one."""

    def __init__(self, model: Model, generation: Generation) -> None:
        self.model = model
        self.taken = 0
        """How many of the generation's messages are encoded."""
        self.dialogue = Dialogue(model, generation)
        self._wire = wire_of(model)
        tools = native_tools(generation.prefix)  # Some servers refuse an empty list.
        self._tools = self._wire.encode_tools(tools) if tools else b""
        self._fragments: list[bytes] = []
        self._sources: list[Message | None] = []
        self._open_group: list[Message] = []
        self._checkpoints: list[_Checkpoint] = []
        if generation.fold.digest:
            self._add(self.dialogue.digest(generation.fold.digest), [])

    def extend(self, messages: Sequence[Message], notes: Mapping[int, Note]) -> None:
        """Take the messages that follow those already taken."""
        found, taken = groups([*self._open_group, *messages]), self.taken - len(self._open_group)
        self._open_group = found.pop() if found and awaits_results(found[-1]) else []
        for group in found:
            depth, encoded = group[0].depth, len(self._fragments)
            if group[0].role == "user":
                self._checkpoints.append(
                    _Checkpoint(depth, taken, encoded, self.dialogue.bookmark())
                )
            note, taken = notes.get(depth), taken + len(group)
            self._add(self.dialogue.take(group, note.text if note else ""), group)
        self.taken += len(messages)

    def go_back(self, depth: int, messages: Sequence[Message], successor: Generation) -> bool:
        """Keep only what was encoded before `depth`, or a little less, for a successor to extend.

        `messages` are those that it has taken. Returns False if nothing can be kept.
        """
        index = bisect_right(self._checkpoints, depth, key=lambda each: each.depth) - 1
        if index < 0:
            return False
        _, self.taken, encoded, bookmark = self._checkpoints[index]
        del self._checkpoints[index:], self._fragments[encoded:], self._sources[encoded:]
        self._open_group = []
        self.dialogue.go_back(bookmark, messages[self.taken :], successor)
        return True

    def annotate(self, depth: int, note: str) -> None:
        """Change the recall note of a request that may already be encoded."""
        for index in reversed(range(len(self._sources))):
            source = self._sources[index]
            if source and source.depth == depth:
                (self._fragments[index],) = self._encode([self.dialogue.request(source, note)])
            if source and source.depth <= depth:
                return

    def parts(
        self, generation: Generation, cache_key: str, options: Chosen | None = None
    ) -> RequestParts:
        """Return the request as it stands, for the gateway to send."""
        unsettled = self.dialogue.copy().take(self._open_group) if self._open_group else []
        return RequestParts(
            system=list(system_segments(generation).values()),
            messages=self._fragments + self._encode(unsettled),
            tools=self._tools,
            cache_key=cache_key,
            options=options or {},
        )

    def source(self, generation: Generation, index: int) -> Message | None:
        """The stored message behind `messages[index]`, or `input[index]`, of the body."""
        if self._wire.system_is_a_message:
            index -= len(system_texts(self.model, list(system_segments(generation).values())))
        return self._sources[index] if 0 <= index < len(self._sources) else None

    def _encode(self, sent: list[Outgoing]) -> list[bytes]:
        return self._wire.encode_messages(self.model, sent)

    def _add(self, sent: list[Outgoing], group: list[Message]) -> None:
        """Encode a group, and any message that follows it only to carry its attachments."""
        if len(sent) == len(group) == 1:  # Nearly every message is sent as just itself.
            self._fragments += (fragments := self._encode(sent))
            self._sources += group * len(fragments)
            return
        carrier = next((each for each in group if each.parts and each.role != "user"), None)
        is_in_text = group and group[0].calls and not self.dialogue.has_native_calls
        if (
            carrier
            and sent
            and sent[-1].role == "user"
            and group[0].role == "assistant"
            and not is_in_text
        ):
            end = len(sent) - (2 if group[0].calls else 1)  # After results, it needs a filler.
            self._add_own(sent[:end], group)
            fragments = self._encode(sent[end:])
            self._fragments += fragments
            self._sources += [carrier] * len(fragments)
        else:
            self._add_own(sent, group)

    def _add_own(self, sent: list[Outgoing], group: list[Message]) -> None:
        sources: list[Message | None] = list(group[:1])
        if group and group[0].calls:
            results = [result for _, result in pair_results(group[0].calls, group[1:])]
            sources += results if self.dialogue.has_native_calls else results[:1]
        sources = ([None] * len(sent) + sources)[len(sources) :]  # Fillers come first.
        first_result = len(sent) - sum(message.role == "tool" for message in sent)
        for message, source in zip(sent[:first_result], sources, strict=False):
            fragments = self._encode([message])  # In the Responses format, it may be several items.
            self._fragments += fragments
            self._sources += [source] * len(fragments)
        fragments = self._encode(sent[first_result:])
        self._fragments += fragments
        # Where results travel together, the first stands for them all.
        self._sources += sources[first_result:][: len(fragments)]
