"""A generation's request, kept as encoded fragments so that a turn encodes only what is new."""

from collections.abc import Mapping, Sequence

from sessiond.config.resolve import Model
from sessiond.core.generations import Generation
from sessiond.core.memories import Note
from sessiond.core.messages import Message, awaits_results, groups, pair_results
from sessiond.prompt.dialogue import Dialogue
from sessiond.prompt.prefix import system_messages
from sessiond.providers.chat_request import encode_body, encode_message, encode_tools
from sessiond.providers.exchange import Outgoing


class RequestBuilder:
    def __init__(self, model: Model, generation: Generation) -> None:
        self.model = model
        self.taken = 0
        """How many of the generation's messages are encoded."""
        self._dialogue = Dialogue(model.profile, generation.prefix.tools)
        self._tools = encode_tools(generation.prefix.tools)
        self._fragments: list[bytes] = []
        self._sources: list[Message | None] = []
        self._open_group: list[Message] = []
        if generation.fold.digest:
            self._add(self._dialogue.notice(generation.fold.digest), [])

    def extend(self, messages: Sequence[Message], notes: Mapping[int, Note]) -> None:
        """Take the messages that follow those already taken."""
        found = groups([*self._open_group, *messages])
        self._open_group = found.pop() if found and awaits_results(found[-1]) else []
        for group in found:
            note = notes.get(group[0].depth)
            self._add(self._dialogue.take(group, note.text if note else ""), group)
        self.taken += len(messages)

    def annotate(self, depth: int, note: str) -> None:
        """Change the recall note of a request that may already be encoded."""
        for index in reversed(range(len(self._sources))):
            source = self._sources[index]
            if source and source.depth == depth:
                self._fragments[index] = encode_message(self._dialogue.request(source, note))
            if source and source.depth <= depth:
                return

    def body(self, generation: Generation) -> bytes:
        system = map(encode_message, system_messages(generation, self.model.profile))
        unsettled = self._dialogue.copy().take(self._open_group) if self._open_group else []
        fragments = [*system, *self._fragments, *map(encode_message, unsettled)]
        return encode_body(self.model, fragments, self._tools)

    def source(self, generation: Generation, index: int) -> Message | None:
        """The stored message behind `messages[index]` of the body."""
        index -= len(system_messages(generation, self.model.profile))
        return self._sources[index] if 0 <= index < len(self._sources) else None

    def _add(self, sent: list[Outgoing], group: list[Message]) -> None:
        sources: list[Message | None] = list(group[:1])
        if group and group[0].calls and self.model.profile.tools:
            sources += [result for _, result in pair_results(group[0].calls, group[1:])]
        self._fragments += map(encode_message, sent)
        self._sources += ([None] * len(sent) + sources)[len(sources) :]  # Fillers come first.
