"""A thread's own record. Its text lives in messages and generations."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict  # Before Python 3.12, pydantic can read only this one.

from sessiond.core.records import record
from sessiond.core.scopes import Viewer

ThreadStatus = Literal["idle", "running", "needs_approval", "failed"]


class Assignment(TypedDict):
    """What a sub-agent's thread knows of the delegation that started it."""

    ancestors: list[str]
    """The agents that delegated, the first one first."""
    root_id: str
    root_turn_id: str
    output_schema: dict[str, Any] | None
    cap: float | None
    """Its share of the spending cap, in US dollars."""


class LastCall(TypedDict):
    """A thread's latest model call, which shows what the provider may have cached."""

    generation: int
    tokens: int
    at: int
    note_depth: int | None
    """Where it held an ephemeral recall note."""
    unsent: NotRequired[int]
    """The tokens that compaction had taken out of it."""


@record
class Thread:
    """A conversation's own record: its owner, its head, its turn lock and its idle work."""

    pk: int
    id: str
    identity: str
    agent: str
    created_at: int
    last_write_at: int
    app: str = ""
    external_id: str | None = None
    title: str | None = None
    metadata: dict[str, Any] | None = None
    model: str | None = None
    """Set when the thread overrides its agent's model."""
    options: dict[str, Any] | None = None
    """Those that override its agent's."""
    instructions: str | None = None
    """Sent after its agent's."""
    use_memory: bool = True
    learn: bool = True
    """Whether memories are extracted from it unasked."""
    scope: str | None = None
    isolated: bool = False
    memory_epoch: int = 0
    """Counts the changes to what it may remember. A block of an earlier epoch must go."""
    auto_title: bool = False
    capture: bool = False
    """Whether its last few requests and replies are kept as they went over the wire."""
    ephemeral: bool = False
    archived: bool = False
    forked_from: str | None = None
    pins: tuple[int, ...] = ()
    parent_id: str | None = None
    assignment: Assignment | None = None
    """Set, with `parent_id`, on a sub-agent's thread."""
    allowed_tools: list[str] | None = None
    """The tools that the user has approved for the rest of the thread, its sub-agents included."""

    head: int = 0
    length: int = 0
    tip_id: str | None = None
    last_seq: int = 0
    tokens: int = 0
    """The size of the next request, by our count."""
    token_scale: float = 1.0
    """The provider's count over ours, as last reported."""
    last_turn_at: int | None = None
    last_call: LastCall | None = None
    last_turn_failed: bool = False
    asking: Sequence[str] | None = None
    """The ids of the approvals that its turn waits for, its sub-agents' included."""

    lock_holder: str | None = None
    fence: int = 0

    idle_mark: int = 0
    """Idle compaction has nothing to do until the branch is longer than this."""
    idle_failures: int = 0
    idle_retry_at: int = 0

    mined_length: int = 0
    """Memories have been extracted from this many messages of the branch."""
    mining_failures: int = 0
    unusable_answers: int = 0
    mining_retry_at: int = 0

    @property
    def root_id(self) -> str:
        """The thread that first delegated, or its own id."""
        return self.assignment["root_id"] if self.assignment else self.id

    @property
    def turn_id(self) -> str | None:
        """The id of the turn that holds the turn lock, if a turn does."""
        return self.lock_holder if (self.lock_holder or "").startswith("turn_") else None

    @property
    def status(self) -> ThreadStatus:
        if self.turn_id:
            return "needs_approval" if self.asking else "running"
        return "failed" if self.last_turn_failed else "idle"

    @property
    def viewer(self) -> Viewer:
        return Viewer.in_scope(self.identity, self.scope, self.isolated)

    @property
    def is_remembered(self) -> bool:
        """Whether what is said in it now may be learned from, and recalled elsewhere."""
        return self.use_memory and not self.ephemeral
