"""Turns what a provider says when it fails into our errors, and decides whether to try again."""

import json
import random
import re
from email.utils import parsedate_to_datetime
from typing import Any

from sessiond.config.settings import ProviderSettings
from sessiond.core.clock import to_datetime, to_instant
from sessiond.core.errors import (
    ContextOverflow,
    ProviderError,
    ProviderUnavailable,
    RateLimited,
    RequestRejected,
)
from sessiond.providers import error_bodies

TRY_LATER = "Check that the provider is up, then send the message again."
TRY_AGAIN = "Send the message again, or use another model."


def _any_of(*wordings: str) -> re.Pattern[str]:
    return re.compile("|".join(wordings), re.IGNORECASE)


_OVERFLOW = _any_of(
    r"context[_ ](?:length|size|window)|exceed context limit|(?:prompt|input) (?:is )?too long",
    r"maximum (?:number of tokens|(?:prompt|model|allowed input) length)|prompt exceeds max length",
    r"exceeded model token limit|reduce the length of the messages|range of input length",
    r"input tokens exceed|(?:input|prompt) token count.{0,30} exceeds|`inputs` tokens \+",
)
_WINDOW = re.compile(
    r'(?:n_ctx\\?"?: ?|maximum (?:context|prompt) length is |tokens > |model token limit: '
    r"|tokens allowed \(|too large for model with )(\d{3,9})"
)
_NO_CREDIT = _any_of(
    r"insufficient[_ ](?:quota|balance|credits)|credit balance is too low|arrearage",
    r"exceeded_current_quota|billing_(?:error|hard_limit)|(?:any|all available) credits",
)
_BAD_KEY = _any_of(
    r"api[_ ]key[_ ](?:not valid|invalid|expired)|(?:invalid|incorrect|valid)[_ ]api[_ ]key"
)
_MODERATED = _any_of(
    r"moderation|flagged|content[_ ](?:filter|policy|management)|usage guidelines",
    r"data_?inspection_?failed",
)
_IS_DOWN = _any_of(r"unavailable|time[d ]*out|overloaded")
_NO_TOOLS = _any_of(
    r"does not support (?:tools|tool (?:use|call)|function call)|--enable-auto-tool-choice",
    r"tools param requires --jinja|no endpoints found that support tool use",
    r"(?:tool|function) calling`? is not (?:supported|enabled)",
)
_NEEDS_RESPONSES = _any_of(r"(?:use|only supported in) (?:the )?(?:/?v1/responses|responses api)")
_STALE_REASONING = _any_of(
    r"invalid_encrypted_content|encrypted[_ ]content.{0,200} could not be|item with id 'rs_",
    r"of type 'reasoning' was provided without|without its required 'reasoning' item",
    r"invalid `?signature`? in `?thinking|(?:corrupted|invalid) thought signature",
)
_BAD_CALL = _any_of(r"tool_use_failed|output_parse_failed|error parsing tool call")
_RETRY_DELAY = re.compile(r"retryDelay: (\d{1,9}(?:\.\d+)?)s")
_STATUS_IN_A_STREAM = {
    429: _any_of(r"rate_limit|too_many_requests"),
    401: _any_of(r"authentication_error"),
    404: _any_of(r"model_not_found"),
    400: _any_of(r"invalid_(?:request|prompt)|image|policy|content_filter"),
}
"""The status that an error's type or code stands for."""
_YEAR_S = 365 * 86400


class FailedGeneration(ProviderUnavailable):
    """The model ran, and is billed, but what it wrote cannot be used. Another try may do better."""


def from_response(status: int, body: str, retry_after: str | None, now: int) -> ProviderError:
    """Convert a failed HTTP response to one of our errors, with any wait that it asks for."""
    said = error_bodies.read(body)
    error = _classify(status, said)
    if not retry_after and (delay := _RETRY_DELAY.search(said.words)):
        retry_after = delay[1]
    if error.retryable and retry_after and (wait := _seconds(retry_after, now)) is not None:
        error.details["retry_after_s"] = wait
        error.details["retry_at"] = to_datetime(now + round(wait * 1000)).isoformat("T", "seconds")
    return error


def from_event(event: dict[str, Any]) -> ProviderError:
    """Convert an error that arrived inside a stream, after HTTP 200, to one of ours."""
    error = event.get("error")
    fields = error if isinstance(error, dict) else {}
    names = f"{fields.get('type')} {fields.get('code')}"
    statuses = (
        *(status for status, named in _STATUS_IN_A_STREAM.items() if named.search(names)),
        *(fields.get(name) for name in ("code", "status_code")),
    )
    status = next((each for each in statuses if isinstance(each, int) and 400 <= each < 600), 502)
    return _classify(status, error_bodies.read(json.dumps({"error": error})))


def retry_wait(
    error: ProviderError, attempt: int, attempts: int, profile: ProviderSettings
) -> float:
    """How long to wait after failed attempt number `attempt`. Raises when it is time to stop."""
    asked: float | None = error.details.get("retry_after_s")
    if asked is not None and asked > profile.max_retry_wait_s:
        raise type(error)(
            f"{error.message} It asks to wait until {error.details['retry_at']}.",
            "Send the message again after that time, or use another model.",
            **error.details,
        )
    if not error.retryable or attempt >= attempts:
        raise error
    backoff = profile.retry_delay_s * 2.0 ** min(attempt - 1, 20) * random.uniform(0.8, 1.2)
    return min(backoff, profile.max_retry_wait_s) if asked is None else asked


def _classify(status: int, body: error_bodies.ErrorBody) -> ProviderError:
    """Choose an error by the body's words, and failing that by the status, which often misleads."""
    said, words = f"The provider answered {status}: {body.gist}", body.words
    if status == 402 or _NO_CREDIT.search(words):
        return ProviderError(said, "Check the account's credit.")
    if status == 429:
        return RateLimited(said, "Wait a little, then send the message again.")
    if status == 401 or _BAD_KEY.search(words):
        return ProviderError(said, "Check the key in the variable that api_key_env names.")
    if _BAD_CALL.search(words):
        return FailedGeneration(said, TRY_AGAIN)
    if status == 413 or _OVERFLOW.search(words):
        window = _WINDOW.search(words)
        details = {"context_window": int(window[1])} if window else {}
        if "rate_limit" in words:  # More than a minute's tokens, so waiting would not help.
            details = {"is_rate_limit": True}
        return ContextOverflow(said, "Send less, or use a model with a larger window.", **details)
    if rejection := _rejection(status, said, body):
        return rejection
    if status == 403:
        return ProviderError(
            said, "Check the key that api_key_env names, and that its account may use this model."
        )
    if status in (408, 409, 425) or status >= 500:
        return ProviderUnavailable(said, TRY_LATER)
    return ProviderError(said, "Check the provider's base_url and the model's name.")


def _rejection(status: int, said: str, body: error_bodies.ErrorBody) -> RequestRejected | None:
    """Return the error for a request that is itself at fault. Its details say which part is."""
    words = body.words
    if _NEEDS_RESPONSES.search(words):
        hint = 'Set api = "responses" in the provider\'s table.'
        return RequestRejected(said, hint, setting="api")
    if _NO_TOOLS.search(words):
        hint = "Set the agent's tool_dialect, or use a model and a server that take tools."
        return RequestRejected(said, hint, unsupported="tools")
    if _STALE_REASONING.search(words):
        return RequestRejected(said, 'Set reasoning_replay = "never".', stale_reasoning=True)
    blamed = {"index": body.index, "param": body.param}
    details = {name: value for name, value in blamed.items() if value is not None}
    if _MODERATED.search(words) and not (status >= 500 and _IS_DOWN.search(words)):
        return RequestRejected(said, "The provider's moderation refused the content.", **details)
    if status not in (400, 422) or "model_not_found" in words:
        return None
    if body.param == "max_tokens" and "max_completion_tokens" in words:
        hint = 'Set max_tokens_field = "max_completion_tokens" in the provider\'s table.'
        return RequestRejected(said, hint, setting="max_tokens_field", **details)
    return RequestRejected(said, "Check the model's name and the provider's settings.", **details)


def _seconds(retry_after: str, now: int) -> float | None:
    try:
        seconds = float(retry_after)
    except ValueError:
        try:
            seconds = (to_instant(parsedate_to_datetime(retry_after)) - now) / 1000
        except (ValueError, OverflowError):
            return None
    return min(max(0.0, seconds), _YEAR_S)
