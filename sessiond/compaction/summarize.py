"""Asks the summarizer for a summary, in as many chunks as its window needs, and judges it."""

import re
from collections import deque
from collections.abc import Awaitable, Callable, Sequence

import anyio

from sessiond.compaction import wording
from sessiond.compaction.render import Passage, passages
from sessiond.config.resolve import Agent
from sessiond.core.errors import ContextOverflow
from sessiond.core.messages import Message, total_tokens
from sessiond.core.secrets import mask_secrets
from sessiond.core.usage import Usage
from sessiond.prompt.tokens import TokenCounter
from sessiond.providers.exchange import Reply
from sessiond.providers.gateway import Gateway

Ask = Callable[[str, str, int], Awaitable[Reply]]
"""Calls the summarizer with a system prompt, a request and a cap on its output."""

_USABLE_SHARE = 0.85
"""Of the summarizer's window, since its tokenizer is not ours."""
_MIN_CHUNK_TOKENS = 100
_FENCE_TOKENS = 12

_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_WRAPPER = re.compile(r"\A\s*<summary>(.*)</summary>\s*\Z", re.DOTALL)
_TOOL_CALL = re.compile(r"<tool_call>|<function_calls>|\[TOOL_CALLS]|\{\s*\"(?:name|tool\w*)\"\s*:")
_REFUSAL = re.compile(
    r"(?:(?:I['’]m|I am) (?:so |very )?sorry|sorry|I apologi[sz]e|unfortunately|as an AI[\w ]*)?"
    r"[,.!]? *(?:but )?I(?: can['’]?t| cannot| can not| won['’]t| will not| must decline"
    r"|(?:['’]m| am) (?:unable|not able))\b",
    re.IGNORECASE,
)


class BadSummary(Exception):
    """Says what was wrong, in words that are safe to log."""


class Summarizer:
    """Writes one summary. `usages` lists what its calls consumed, whether or not it succeeds."""

    def __init__(self, gateway: Gateway, counter: TokenCounter, agent: Agent, ask: Ask) -> None:
        self._call = ask
        self._gateway = gateway
        self._counter = counter
        self._agent = agent
        self._window = gateway.context_window(agent.summarizer)
        self.usages: list[Usage] = []

    @property
    def _max_tokens(self) -> int:
        # The summary must fit twice in its own window, and leave room in the thread's.
        windows = (self._window, self._gateway.context_window(self._agent.model))
        return min(self._agent.context.summarizer_max_output_tokens, min(windows) // 4)

    async def summarize(
        self, previous: str, messages: Sequence[Message], steering: str | None
    ) -> str:
        rendering = self._agent.context.summarizer_tool_rendering
        waiting = deque(await anyio.to_thread.run_sync(passages, messages, rendering))
        summary = previous
        while waiting:
            chunk = await anyio.to_thread.run_sync(self._take_chunk, waiting, summary, steering)
            try:
                summary = await self._ask(summary, chunk, steering)
            except ContextOverflow:
                reported = self._gateway.context_window(self._agent.summarizer)
                self._window = reported if reported < self._window else self._window // 2
                waiting.extendleft(reversed(chunk))
        before, after = await self._counter.count([previous, summary])
        if after > before + total_tokens(messages):
            raise BadSummary("the summary was longer than its source")
        return summary

    def _take_chunk(
        self, waiting: deque[Passage], summary: str, steering: str | None
    ) -> list[Passage]:
        count = self._counter.count_now
        fixed = wording.SUMMARIZER + wording.request(summary, [], self._max_tokens, steering)
        room = whole = int(self._window * _USABLE_SHARE) - self._max_tokens - count(fixed)
        if room < _MIN_CHUNK_TOKENS:
            raise BadSummary("the summarizer's window is too small")
        chunk: list[Passage] = []
        while waiting:
            author, text = waiting[0]
            size = count(text) + _FENCE_TOKENS
            if size > whole:
                waiting.popleft()
                step = max(1, int(len(text) * whole / size * 0.45))
                pieces = [Passage(author, text[i : i + step]) for i in range(0, len(text), step)]
                waiting.extendleft(reversed(pieces))
            elif size <= room:
                chunk.append(waiting.popleft())
                room -= size
            else:
                break
        return chunk

    async def _ask(self, summary: str, chunk: list[Passage], steering: str | None) -> str:
        max_tokens = self._max_tokens
        request = wording.request(summary, chunk, max_tokens, steering)
        reply = await self._call(wording.SUMMARIZER, request, max_tokens)
        self.usages.append(reply.usage)
        if reply.usage.shows_truncation(sum(await self._counter.count([request]))):
            raise BadSummary(
                "the summarizer's server cut its input short; lower its context_window"
            )
        text = _accepted(reply)
        # Some servers ignore the cap. Half as much again allows for another tokenizer.
        if (await self._counter.count([text]))[0] > max_tokens * 1.5:
            raise BadSummary("the summary was longer than summarizer_max_output_tokens")
        return text


def _accepted(reply: Reply) -> str:
    text = _WRAPPER.sub(r"\1", _THINKING.sub("", reply.text)).strip()
    if reply.calls or _TOOL_CALL.match(text):
        raise BadSummary("the summarizer called a tool")
    if reply.cut_off:
        raise BadSummary("the summary was cut off at summarizer_max_output_tokens")
    if reply.refused or (len(text) < 600 and _REFUSAL.match(text)):
        raise BadSummary("the summarizer refused")
    if not text:
        raise BadSummary("the summary was blank")
    return mask_secrets(text)
