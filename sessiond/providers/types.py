"""What goes to a model and what comes back, apart from any wire format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from sessiond.core.attachments import Attachment
from sessiond.core.captures import Capture
from sessiond.core.errors import ProviderError
from sessiond.core.messages import Annotation, Reasoning, Role, ToolCall
from sessiond.core.records import record
from sessiond.core.turns import CUT_OFF
from sessiond.core.usage import Usage
from sessiond.protocol.options import Chosen

MAX_CALLS = 1000
"""Tool calls in one reply."""
_UNKNOWN = Usage()


@dataclass(frozen=True, slots=True)
class ImageUrl:
    """An image that the provider is to fetch."""

    url: str


Part = str | Attachment | ImageUrl


@record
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
    cache_key: str | None = None
    """Unset for a request that will not be extended, and so is not worth caching."""
    options: Chosen = field(default_factory=dict)
    """By the names of `OptionName`. A `tool_choice` is a mode, or the `name` on the wire."""
    is_own: bool = False
    """It is sessiond's own question, such as for a summary, so the user's options do not apply."""
    on_capture: Callable[[Capture], None] | None = None
    """Called with each attempt as it went over the wire."""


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
    has_hidden_reasoning: bool = False
    """The model thought first, and none of that was shown."""
    warnings: tuple[str, ...] = ()
    """What was left out of the request or of the reply. They quote no conversation."""
    annotations: tuple[Annotation, ...] = ()
    images: tuple[str, ...] = ()
    """The URL, mostly a data URL, of each image that the model made."""

    @property
    def has_thought(self) -> bool:
        """Whether the model thought first, seen or unseen."""
        return self.has_hidden_reasoning or bool(self.reasoning and self.reasoning.text)

    @property
    def is_only_reasoning(self) -> bool:
        """Whether the model thought and then stopped, with no answer and no cause given."""
        return self.has_thought and not (self.text.strip() or self.calls or self.all_warnings)

    @property
    def all_warnings(self) -> list[str]:
        """Its warnings, then one for each way in which it ended early.

        A caller that keeps its citations and images takes them out first.
        """
        endings = {
            CUT_OFF: self.cut_off,
            "The model began to repeat itself, so its reply was ended there.": self.looped,
            "The provider's filter, or the model, refused to answer.": self.refused,
            "The reply's citations were left out: only a thread keeps them.": self.annotations,
            "The reply's images were left out: only a thread keeps them.": self.images,
        }
        return [*self.warnings, *(text for text, applies in endings.items() if applies)]


class Listener:
    """Follows one model call. This base class ignores everything."""

    def text(self, piece: str) -> None: ...

    def reasoning(self, piece: str) -> None: ...

    def calling(self) -> None:
        """The model is writing a tool call."""

    def arguments(self, call_id: str, name: str, piece: str) -> None:
        """It wrote more of a call's arguments. The first piece may be empty."""

    def cited(self, annotation: Annotation) -> None: ...

    def image(self, url: str) -> None: ...

    def wasted(self, usage: Usage) -> None:
        """The attempt is about to fail, but will be billed. `usage` is what is known of that."""

    def retrying(self, attempt: int, wait_s: float, error: ProviderError) -> None:
        """Attempt number `attempt` failed, and its text is void."""

    def loading(self, stage: str, done: int, total: int) -> None:
        """The embedded model is being fetched or started."""


class LostAttempts(Listener):
    """Collects the usage of a call's attempts that gave no reply but are likely to be billed."""

    def __init__(self) -> None:
        self._lost: list[Usage] = []
        self._open: Usage | None = None
        """Set once the present attempt has cost something."""

    def text(self, piece: str) -> None:
        self._open = _UNKNOWN

    def reasoning(self, piece: str) -> None:
        self._open = _UNKNOWN

    def calling(self) -> None:
        self._open = _UNKNOWN

    def wasted(self, usage: Usage) -> None:
        self._open = usage

    def retrying(self, attempt: int, wait_s: float, error: ProviderError) -> None:
        self.abandon()

    def abandon(self, even_if_silent: bool = False) -> None:
        """Count the present attempt as lost, if the model had begun on it."""
        if self._open or even_if_silent:
            self._lost.append(self._open or _UNKNOWN)
        self._open = None

    def take_lost(self) -> list[Usage]:
        """Return the usage of each lost attempt, and start again with none."""
        lost, self._lost, self._open = self._lost, [], None
        return lost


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

    def arguments(self, call_id: str, name: str, piece: str) -> None:
        self._inner.arguments(call_id, name, piece)

    def cited(self, annotation: Annotation) -> None:
        self._inner.cited(annotation)

    def image(self, url: str) -> None:
        self._inner.image(url)

    def wasted(self, usage: Usage) -> None:
        self._inner.wasted(usage)

    def retrying(self, attempt: int, wait_s: float, error: ProviderError) -> None:
        self._inner.retrying(attempt, wait_s, error)

    def loading(self, stage: str, done: int, total: int) -> None:
        self._inner.loading(stage, done, total)
