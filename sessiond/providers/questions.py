"""Builds the request for one of sessiond's own questions, such as for a summary. No I/O."""

from typing import Any

from sessiond.config.models import Model
from sessiond.config.presets import LOCAL
from sessiond.providers.formats.registry import wire_of
from sessiond.providers.formats.request_base import has_thinking_off
from sessiond.providers.types import Outgoing, Prompt, Reply, RequestParts

_THINKING_TOKENS = 4096


def request_for(model: Model, question: Prompt, logprobs: bool = False) -> RequestParts:
    """Encode a question that belongs to no conversation.

    A cap on output counts reasoning, so a model that thinks is asked to think as little as it can,
    and is given room for that. The embedded model is asked for its likeliest answer.
    """
    options: dict[str, Any] = {}
    if question.max_tokens:
        options["max_output_tokens"] = question.max_tokens + thinking_room(model)
    if thinking_room(model):
        options["reasoning_effort"] = "none"
    if logprobs:
        options["logprobs"] = True
    if model.provider == LOCAL:
        options["temperature"] = 0
    turns = []
    for asked, answered in question.examples:
        turns += [Outgoing("user", asked), Outgoing("assistant", answered)]
    messages = wire_of(model).encode_messages(model, [*turns, Outgoing("user", question.text)])
    return RequestParts(system=[question.system], messages=messages, options=options, is_own=True)


def thinking_room(model: Model) -> int:
    """Count the tokens of output that are added to a question's cap, for the model to think in."""
    if not model.profile.thinks or has_thinking_off(model):
        return 0
    return min(_THINKING_TOKENS, model.context_window // 8)


def was_spent_on_thinking(reply: Reply) -> bool:
    """Whether a reply reached its cap because the model thought first."""
    return reply.cut_off and (reply.has_thought or not reply.text.strip())
