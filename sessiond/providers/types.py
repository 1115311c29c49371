"""What goes to a model and what comes back, apart from any wire format."""

from collections.abc import Sequence
from dataclasses import dataclass

from sessiond.core.attachments import Attachment
from sessiond.core.errors import ProviderError
from sessiond.core.messages import Reasoning, Role, ToolCall
from sessiond.core.usage import Usage


@dataclass(frozen=True, slots=True)
class ImageUrl:
    """An image that the provider is to fetch."""

    url: str


Part = str | Attachment | ImageUrl


@dataclass(frozen=True, slots=True)
class Outgoing:
    """A message that any provider will accept."""

    role: Role
    content: str | tuple[Part, ...]
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    is_error: bool = False
    reasoning: Reasoning | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestParts:
    """The parts of a request body, with its messages and tools already encoded."""

    system: Sequence[str]
    """Its segments, the most stable first."""
    messages: Sequence[bytes]
    tools: bytes = b""
    max_tokens: int | None = None
    cache_key: str | None = None
    """Unset for a request that will not be extended, and so is not worth caching."""
    forbid_calls: bool = False
    logprobs: bool = False
    temperature: float | None = None


@dataclass(frozen=True, slots=True)
class Prompt:
    """A request that belongs to no conversation."""

    system: str
    text: str
    max_tokens: int | None = None
    examples: Sequence[tuple[str, str]] = ()
    """Other questions with their answers, which go before it as earlier turns."""


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's whole answer to one call: its text, its tool calls and its usage."""

    text: str
    calls: tuple[ToolCall, ...]
    cut_off: bool
    refused: bool
    usage: Usage
    reasoning: Reasoning | None = None
    first_token: Sequence[tuple[str, float]] = ()
    """Its likeliest candidates, each with its log-probability, if those were asked for."""
    looped: bool = False
    """It began to repeat itself, and was ended there."""


class Listener:
    """Follows one model call. This base class ignores everything."""

    def text(self, piece: str) -> None: ...

    def reasoning(self, piece: str) -> None: ...

    def calling(self) -> None:
        """The model is writing a tool call."""

    def retrying(self, attempt: int, wait_s: float, error: ProviderError) -> None:
        """Attempt number `attempt` failed, and its text is void."""

    def loading(self, stage: str, done: int, total: int) -> None:
        """The embedded model is being fetched or started."""


class Forwarder(Listener):
    """Passes everything on to another listener. A subclass changes some of it on the way."""

    def __init__(self, inner: Listener) -> None:
        self._inner = inner

    def text(self, piece: str) -> None:
        self._inner.text(piece)

    def reasoning(self, piece: str) -> None:
        self._inner.reasoning(piece)

    def calling(self) -> None:
        self._inner.calling()

    def retrying(self, attempt: int, wait_s: float, error: ProviderError) -> None:
        self._inner.retrying(attempt, wait_s, error)

    def loading(self, stage: str, done: int, total: int) -> None:
        self._inner.loading(stage, done, total)
