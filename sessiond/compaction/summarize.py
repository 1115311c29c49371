"""Asks the summarizer for a summary, in as many chunks as its window needs.

A chunk that it declines is halved until the message at fault stands alone. That message is left
out, so that it cannot keep the rest of the thread from ever being summarized.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence

from sessiond.compaction import wording
from sessiond.compaction.acceptance import BadSummary, Declined, accepted
from sessiond.compaction.render import Passage, passages
from sessiond.config.resolve import Agent
from sessiond.core import workers
from sessiond.core.errors import ContextOverflow, RequestRejected
from sessiond.core.messages import Message, total_tokens
from sessiond.core.usage import Usage
from sessiond.prompt.tokens import TokenCounter
from sessiond.providers.catalogue.lookup import Catalogue
from sessiond.providers.questions import thinking_room
from sessiond.providers.types import Prompt, Reply

Ask = Callable[[Prompt], Awaitable[Reply]]

_USABLE_SHARE = 0.85
"""Of the summarizer's window, since its tokenizer is not ours."""
_MIN_CHUNK_TOKENS = 100
_FENCE_TOKENS = 12

_MAX_LEFT_OUT, _MAX_LEFT_OUT_IN_A_ROW = 8, 3
"""Messages. Past these it is the summarizer that is at fault, and the search for them ends."""


class Summarizer:
    """Writes one summary. `usages` lists what its calls consumed, whether or not it succeeds."""

    def __init__(self, catalogue: Catalogue, counter: TokenCounter, agent: Agent, ask: Ask) -> None:
        self._call = ask
        self._catalogue = catalogue
        self._counter = counter
        self._agent = agent
        self._window = catalogue.context_window(agent.summarizer)
        self.usages: list[Usage] = []
        self.left_out: list[str] = []
        """The ids of the messages that it declined."""

    @property
    def max_tokens(self) -> int:
        # The summary must fit twice in its own window, and leave room in the thread's.
        windows = (self._window, self._catalogue.context_window(self._agent.model))
        return min(self._agent.context.summarizer_max_output_tokens, min(windows) // 4)

    async def summarize(
        self, previous: str, messages: Sequence[Message], steering: str | None, utc_offset: int
    ) -> str:
        """Update the `previous` summary with `messages`, one chunk at a time."""
        rendering = self._agent.context.summarizer_tool_rendering
        found = await workers.run(passages, messages, rendering, utc_offset)
        parts = [deque(found)] if found else []  # A stack: the earliest is on top.
        summary, in_a_row, has_summarized = previous, 0, False
        while parts:
            if not (waiting := parts[-1]):
                parts.pop()
                continue
            chunk = await workers.run(self._take_chunk, waiting, summary, steering)
            try:
                summary = await self._ask(summary, chunk, steering)
                in_a_row, has_summarized = 0, True
            except (Declined, RequestRejected):
                ids = list(dict.fromkeys(passage.message_id for passage in chunk))
                if len(ids) > 1:
                    later = set(ids[len(ids) // 2 :])
                    parts.append(deque(each for each in chunk if each.message_id in later))
                    parts.append(deque(each for each in chunk if each.message_id not in later))
                    continue
                self.left_out, in_a_row = list(dict.fromkeys(self.left_out + ids)), in_a_row + 1
                is_all = not has_summarized and not any(parts)
                if (
                    is_all
                    or in_a_row > _MAX_LEFT_OUT_IN_A_ROW
                    or len(self.left_out) > _MAX_LEFT_OUT
                ):
                    raise
            except ContextOverflow:
                reported = self._catalogue.context_window(self._agent.summarizer)
                self._window = reported if reported < self._window else self._window // 2
                waiting.extendleft(reversed(chunk))
        before, after = await self._counter.count([previous, summary])
        if after > before + total_tokens(messages):
            raise BadSummary("the summary was longer than its source")
        return summary

    def calls_needed(self, tokens: int) -> int:
        """Estimate how many calls it takes to summarize a transcript of this size."""
        return 1 + tokens // max(
            _MIN_CHUNK_TOKENS, int(self._window * _USABLE_SHARE) - 2 * self.max_tokens
        )

    async def from_reply(self, reply: Reply, source: str) -> str:
        """Count a reply's usage, and return its summary. Raise BadSummary if it has none."""
        self.usages.append(reply.usage)
        text = await workers.run(accepted, reply, source)
        # Some servers ignore the cap. Half as much again allows for another tokenizer.
        if (await self._counter.count([text]))[0] > self.max_tokens * 1.5:
            raise BadSummary("the summary was longer than summarizer_max_output_tokens")
        return text

    def _take_chunk(
        self, waiting: deque[Passage], summary: str, steering: str | None
    ) -> list[Passage]:
        """Take as many passages as fit in one request, splitting any that could never fit."""
        count = self._counter.count_now
        fixed = wording.SUMMARIZER + wording.request(summary, [], self.max_tokens, steering)
        output = self.max_tokens + thinking_room(self._catalogue.adapted(self._agent.summarizer))
        room = whole = int(self._window * _USABLE_SHARE) - output - count(fixed)
        if room < _MIN_CHUNK_TOKENS:
            raise BadSummary("the summarizer's window is too small")
        chunk: list[Passage] = []
        while waiting:
            text = waiting[0].text
            size = count(text) + _FENCE_TOKENS
            if size > whole:
                long = waiting.popleft()
                step = max(1, int(len(text) * whole / size * 0.45))
                pieces = [long._replace(text=text[i : i + step]) for i in range(0, len(text), step)]
                waiting.extendleft(reversed(pieces))
            elif size <= room:
                chunk.append(waiting.popleft())
                room -= size
            else:
                break
        return chunk

    async def _ask(self, summary: str, chunk: list[Passage], steering: str | None) -> str:
        max_tokens = self.max_tokens
        request = await workers.run(wording.request, summary, chunk, max_tokens, steering)
        reply = await self._call(Prompt(wording.SUMMARIZER, request, max_tokens))
        if reply.usage.shows_truncation(sum(await self._counter.count([request]))):
            self.usages.append(reply.usage)
            raise BadSummary(
                "the summarizer's server cut its input short; lower its context_window"
            )
        return await self.from_reply(reply, "\n".join([summary, *(each.text for each in chunk)]))
