"""What goes to a model and what comes back, apart from any wire format."""

from dataclasses import dataclass
from typing import Any

from sessiond.core.errors import ProviderError
from sessiond.core.messages import Role, ToolCall
from sessiond.core.usage import Usage


@dataclass(frozen=True, slots=True)
class Outgoing:
    """A message that any provider will accept."""

    role: Role
    content: str | tuple[dict[str, Any], ...]
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    calls: tuple[ToolCall, ...]
    cut_off: bool
    refused: bool
    usage: Usage


class Listener:
    """Follows one model call. This base class ignores everything."""

    def text(self, piece: str) -> None: ...

    def reasoning(self, piece: str) -> None: ...

    def retrying(self, attempt: int, wait_s: float, error: ProviderError) -> None:
        """Attempt number `attempt` failed, and its text is void."""

    def loading(self, stage: str, done: int, total: int) -> None:
        """The embedded model is being fetched or started."""
