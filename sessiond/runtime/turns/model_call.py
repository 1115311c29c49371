"""A turn's model calls: sends the head's request, reads the reply, and accounts for it."""

import logging
import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import anyio

from sessiond.config.resolve import Agent
from sessiond.core import attachments, records, references, workers
from sessiond.core.captures import MOST_CAPTURES, Capture
from sessiond.core.clock import Clock
from sessiond.core.errors import RequestRejected
from sessiond.core.messages import Annotation, Message
from sessiond.core.threads import LastCall
from sessiond.core.turns import CUT_OFF
from sessiond.core.usage import ModelCall, Usage, prompt_cost_ratio
from sessiond.prompt.dialects import DIALECTS
from sessiond.prompt.dialects.calls import CallReader, written_calls
from sessiond.prompt.echoes import EchoFilter, echoes_of, is_parroted
from sessiond.prompt.request import RequestBuilder
from sessiond.prompt.sizes import sized
from sessiond.prompt.tokens import TokenCounter
from sessiond.protocol.events import ImageGenerated
from sessiond.protocol.options import Chosen, is_forced
from sessiond.providers.catalogue.lookup import Catalogue
from sessiond.providers.gateway import Gateway
from sessiond.providers.options import with_schema_in_words
from sessiond.providers.pacing import CHARS_PER_ROUND
from sessiond.providers.types import Reply
from sessiond.runtime.compaction.context_budget import token_scale
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.turn_lock import TurnLock
from sessiond.runtime.turns.autosave import Autosave
from sessiond.runtime.turns.reply_stream import StreamingReply
from sessiond.runtime.turns.state import TurnState
from sessiond.runtime.usage import cache_forecast
from sessiond.runtime.usage.cache_forecast import CacheForecaster
from sessiond.runtime.usage.spending import UsageMeter
from sessiond.store.queries import captures, model_calls

log = logging.getLogger(__name__)

T = TypeVar("T")

_OF_A_SIGNATURE = re.compile(r"signature|thinking", re.IGNORECASE)
_SMALLEST_LIKELY_WINDOW = 2048
"""A server that counts fewer tokens than this has more likely left out those of its cache."""
_COPIED_NOTES = 3
"""Only the newest are looked for in a reply."""


class StaleReasoning(RequestRejected):
    """The provider refuses reasoning that it once signed. A successor generation drops it."""


class CallSettings(NamedTuple):
    """What applies to one model call of a turn."""

    options: Chosen
    has_fallback: bool
    is_correction: bool = False
    """The last answer did not fit its schema, so a fitting one matters more than tools do."""


class ModelCaller:
    """Makes one turn's model calls, and collects their usage, timing and warnings."""

    def __init__(
        self,
        lock: TurnLock,
        state: TurnState,
        *,
        clock: Clock,
        counter: TokenCounter,
        catalogue: Catalogue,
        gateway: Gateway,
        autosave: Autosave,
        meter: UsageMeter,
        forecaster: CacheForecaster,
    ) -> None:
        self.first_text_at: int | None = None
        self.first_call_at: int | None = None
        self.warnings: list[str] = []
        self.echoed = False
        """Whether a copy of a note was taken out of the last reply."""
        self.refused = False
        """Whether the last reply was a refusal."""
        self._lock = lock
        self._live = lock.live
        self._state = state
        self._turn_id = state.record.id
        self._unsaved: list[ModelCall] = []
        self._captures: deque[Capture] = deque(maxlen=MOST_CAPTURES)
        self._learned: dict[str, Any] = {}
        self._clock = clock
        self._counter = counter
        self._catalogue = catalogue
        self._gateway = gateway
        self._autosave = autosave
        self._meter = meter
        self._forecaster = forecaster

    @property
    def usage(self) -> dict[str, Any]:
        calls = self._state.model_calls
        total = Usage.total([call.usage for call in calls])
        return records.as_dict(total) | {"prompt_cost_ratio": prompt_cost_ratio(calls)}

    def warn(self, text: str, logged: str | None = None) -> None:
        """Add a warning to the turn, once. If it quotes the conversation, give `logged` too."""
        if text not in self.warnings:
            self.warnings.append(text)
            log.warning("[turn] warning turn=%s: %s", self._turn_id, logged or text)

    async def ask(self, agent: Agent, note_depth: int | None, call: CallSettings) -> Message:
        """Send the head's request within the spending caps, and return the reply, not yet stored.

        `note_depth` is where the request contains an ephemeral recall note.
        """
        live, model = self._live, agent.model
        ahead = await self._forecaster.forecast(live, live.head, agent, live.thread.tokens)
        await self._meter.allow(live.thread, agent, ahead.expected.cost)
        self._state.streaming = stream = self._state.streaming or StreamingReply(
            self._lock, self._turn_id, model.name, clock=self._clock, autosave=self._autosave
        )
        builder, started = (
            await (await live.head_messages()).request(model, live.head),
            self._clock.now(),
        )
        try:
            reply = await self._stream(agent, builder, stream, call)
        except RequestRejected as error:
            raise self._blamed(error, builder) from None
        except anyio.get_cancelled_exc_class():
            stream.abandon(even_if_silent=True)
            raise
        finally:
            self.first_text_at = self.first_text_at or stream.first_text_at
            self.first_call_at = self.first_call_at or stream.first_call_at
            lost = self._meter.lost(model, stream, ahead.expected.cost)
            self._unsaved += [self._call(agent, usage) for usage in lost]
        tokens = reply.usage.input_tokens or live.thread.tokens
        last = LastCall(
            generation=live.head.number, tokens=tokens, at=started, note_depth=note_depth
        )
        self._answered(agent, reply.usage, ahead, last)
        thought = reply.reasoning and replace(
            reply.reasoning, model=model.name, note_depth=note_depth
        )
        calls = tuple(map(live.head.prefix.tools.unwrapped, reply.calls))
        message = self._message(stream, reply.text, reply.annotations, reply.images)
        message = records.replace(message, calls=calls, reasoning=thought)
        if CUT_OFF in self.warnings:
            self.warnings.remove(CUT_OFF)
            self.warn("An earlier reply was cut off at the model's limit on output.")
        self.refused = reply.refused
        for warning in replace(reply, annotations=(), images=()).all_warnings:
            self.warn(warning)
        if self.echoed:
            self.warn("The model copied a note from its prompt, which was left out of the reply.")
        return (await sized([message], self._counter))[0]

    def partial_reply(self) -> Message | None:
        """Return what had streamed when the turn was cut short, less half-written tool calls."""
        if (stream := self._state.streaming) and ((text := stream.so_far) or stream.images):
            written = self._message(stream, text, stream.annotations, stream.images)
            return replace(written, interrupted=True)
        return None

    def reset_reply(self) -> None:
        """Tell subscribers to drop what has streamed, because the request is to be sent again."""
        if self._state.streaming:
            self._state.streaming.reset()

    def count(self, call: ModelCall) -> None:
        """Count an answered call towards the turn. `account` stores it."""
        self._state.model_calls.append(call)
        self._unsaved.append(call)

    def account(self, change: Change) -> None:
        """Add the calls that are not stored yet to `change`, so that they land with the reply.

        Also announce the images of that reply.
        """
        for reply in (each for each in change.messages if each.author == "model"):
            change.events += _announced_images(reply)
        if self._captures and change.thread.capture:
            change.also(captures.add, change.thread.pk, list(self._captures))
            change.effects.append(self._captures.clear)
        if self._unsaved:
            change.also(model_calls.record, list(self._unsaved))
            change.set(**self._learned, last_turn_at=change.now)
            change.effects += [self._unsaved.clear, self._learned.clear]

    async def _stream(
        self, agent: Agent, builder: RequestBuilder, stream: StreamingReply, call: CallSettings
    ) -> Reply:
        live, prefix = self._live, self._live.head.prefix
        log.info(
            "[turn] prompt summary turn=%s generation=%d messages=%d tokens=%d %s",
            self._turn_id,
            live.head.number,
            builder.taken,
            live.thread.tokens,
            " ".join(f"{name}={tokens}" for name, tokens in live.head.segments.items()),
        )
        parts = builder.parts(live.head, live.id, call.options)
        if live.thread.capture:
            parts = replace(parts, on_capture=self._captured)
        dialect = DIALECTS.get(prefix.dialect) if "tools" in prefix.instructions else None
        would_bar_calls = dialect or (parts.tools and not agent.model.profile.schema_with_tools)
        if would_bar_calls and "output_schema" in call.options:
            is_final = call.is_correction or call.options.get("tool_choice") == "none"
            parts = with_schema_in_words(parts, is_enforced=is_final)
        head_messages = await live.head_messages()
        notes = list(islice(reversed(head_messages.notes.values()), _COPIED_NOTES))
        request = next(
            (m.text for m in reversed(head_messages.messages) if m.author == "human"), ""
        )
        echoes = EchoFilter(stream, echoes_of(notes, bool(live.head.block.text), request))
        reader = CallReader(echoes, dialect, prefix.tools) if dialect else None
        try:
            with stream.streaming():
                reply = await self._gateway.complete(
                    agent.model, parts, reader or echoes, has_fallback=call.has_fallback
                )
                as_written = reply.text
                if reader:
                    reply = reader.finish(reply, *await _scanned(reply, reader.read_ending))
                reply = echoes.finish(reply)
        except Exception:
            stream.abandon()
            raise
        if parts.tools and call.options.get("tool_choice") != "none":
            reply = await self._with_written_calls(reply, stream)
            if is_forced(call.options.get("tool_choice")) and not reply.calls:
                self.warn("tool_choice asked for a tool call, but the model made none.")
        if not as_written.startswith(reply.text):
            reply = replace(reply, annotations=tuple(map(Annotation.unplaced, reply.annotations)))
        # If it insists, the user may have asked to hear their own words again.
        if not self.echoed and not reply.calls and is_parroted(reply.text, notes):
            stream.reset()
            self.echoed = True
            return replace(reply, text="")
        self.echoed = echoes.has_removed
        return reply

    def _captured(self, capture: Capture) -> None:
        capture.turn_id, capture.generation = self._turn_id, self._live.head.number
        self._captures.append(capture)

    async def _with_written_calls(self, reply: Reply, stream: StreamingReply) -> Reply:
        """Take up the calls that a model with native tools has written into its text."""
        find = partial(written_calls, reply.text, self._live.head.prefix.tools)
        found = None if reply.calls else await _scanned(reply, find)
        if found is None:
            return reply
        text, calls = found
        outcome = "It was run all the same" if calls else "It could not be run"
        self.warn(
            f"The model wrote a tool call as text. {outcome}. Check the server's chat template, "
            "or set the agent's tool_dialect."
        )
        if calls:
            stream.reset()
            if text:
                stream.text(text)
                stream.flush()
        return replace(reply, text=text, calls=calls) if calls else reply

    def _answered(
        self, agent: Agent, usage: Usage, ahead: cache_forecast.CacheForecast, last: LastCall
    ) -> None:
        live, thread = self._live, self._live.thread
        prefix_cost, prices = None, self._catalogue.prices(agent.model, usage.input_tokens)
        if prices and usage.input_tokens is not None:
            prefix = sum(live.head.segments.values()) - live.head.segments.get("summary", 0)
            share = prefix / max(1, thread.tokens)
            prefix_cost = prices.of_start(usage, round(usage.input_tokens * share))
        details: dict[str, Any] = {
            "prefix_cost": prefix_cost,
            "miss": ahead.miss(usage),
            "idle_ms": ahead.idle_ms,
        }
        scale = token_scale(thread.tokens, usage.input_tokens, thread.token_scale)
        head_messages = live.loaded_head_messages
        seen = head_messages.messages if head_messages else ()
        if unsent := round(live.head.unsent_tokens(seen) * scale):
            last["unsent"] = unsent
            details |= {"saved_tokens": unsent, "saved": self._saved(agent, usage, ahead, unsent)}
        self.count(self._call(agent, usage, **details))
        self._learned |= {"token_scale": scale, "last_call": last}
        if usage.shows_truncation(head_messages.text_tokens if head_messages else 0):
            self.warn(
                f"The server read {usage.input_tokens:,} tokens of about {thread.tokens:,}, so it "
                "seems to truncate the prompt. Raise its window, or lower context_window to match."
            )
            if not self._catalogue.is_window_known(agent.model):
                window = max(usage.input_tokens or 0, _SMALLEST_LIKELY_WINDOW)
                self._catalogue.learn_window(agent.model, window)
        if usage.cost is None and self._meter.caps(thread, agent):
            self.warn(
                f"The cost of {agent.model.name} is unknown, so no spending cap counts it. "
                "Set its input_price and output_price."
            )

    def _saved(
        self, agent: Agent, usage: Usage, ahead: cache_forecast.CacheForecast, unsent: int
    ) -> float | None:
        """Estimate what compaction took off a call's cost. Both sides go by the list prices."""
        uncompacted = ahead.uncompacted(usage, usage.input_tokens or 0, unsent)
        paid, unpaid = (
            self._catalogue.priced(agent.model, replace(each, cost=None)).cost
            for each in (usage, uncompacted)
        )
        return None if paid is None or unpaid is None else unpaid - paid

    def _call(self, agent: Agent, usage: Usage, **more: Any) -> ModelCall:
        thread = self._live.thread
        return self._meter.model_call(
            thread,
            "subagent" if thread.assignment else "turn",
            agent.model,
            usage,
            generation=thread.head,
            **more,
        )

    def _blamed(self, error: RequestRejected, builder: RequestBuilder) -> RequestRejected:
        """Name the message that the provider refused, so that it can be set aside."""
        if error.details.keys() & {"unsupported", "setting"}:
            return error
        is_stale = "stale_reasoning" in error.details or _OF_A_SIGNATURE.search(error.message)
        if is_stale and builder.dialogue.has_signed_reasoning:
            return StaleReasoning(error.message, error.hint)
        named = builder.source(self._live.head, error.details.get("index", -1))
        repair = f"`sessiond thread repair {self._live.id}"
        if named is None:
            hint = f"{error.hint} If a message is at fault, {repair}` finds it and sets it aside."
            return RequestRejected(error.message, hint)
        return RequestRejected(
            f"{error.message} It refused message {named.id}.",
            f"Set it aside with {repair} {named.id}`, and the thread goes on.",
            message_id=named.id,
        )

    def _message(
        self, stream: StreamingReply, text: str, cited: Sequence[Annotation], images: Sequence[str]
    ) -> Message:
        said = [{"type": "text", "text": text}] if text and images else []
        return Message(
            stream.message_id,
            "assistant",
            "model",
            text,
            self._clock.now(),
            turn_id=self._turn_id,
            model=stream.model,
            parts=(*said, *map(attachments.image_part, images)),
            annotations=tuple(each.within(len(text)) for each in cited),
        )


def _announced_images(reply: Message) -> list[ImageGenerated]:
    return [
        ImageGenerated(
            turn_id=reply.turn_id,
            message_id=reply.id,
            attachment_id=found.attachment_id
            if (found := references.of(reply.id, *each))
            else None,
        )
        for each in enumerate(reply.parts)
        if attachments.is_image(each[1])
    ]


async def _scanned(reply: Reply, scan: Callable[[], T]) -> T:
    """Run a scan of a reply's text, in a worker thread if that is long."""
    return await workers.run(scan) if len(reply.text) > CHARS_PER_ROUND else scan()
