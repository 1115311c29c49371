"""An agent's settings, as the config file has them and as an app defines them.

config/config.toml explains each one.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveInt

from sessiond.protocol.options import Options

Seconds = Annotated[float, Field(ge=0, le=1e9)]
Timeout = Annotated[float, Field(gt=0, le=1e9)]
Price = Annotated[float, Field(ge=0, le=1e9)]
Share = Annotated[float, Field(gt=0, le=1)]
Bytes = Annotated[int, Field(ge=256)]
Permission = Literal["allow", "ask", "deny"]
Dialect = Literal["native", "python", "typescript"]


def _without_defaults(schema: dict[str, Any]) -> None:
    """Take the defaults out of a table's schema: a key that is left out is often inherited."""
    for field in schema["properties"].values():
        field.pop("default", None)


class Section(BaseModel):
    """The base of every table of settings: immutable, and with unknown keys refused."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, json_schema_extra=_without_defaults
    )


class ContextSettings(Section):
    """The [context] table: when a thread is compacted, how, and by which summarizer."""

    summarizer_model: str | None = None
    summarizer_provider: str | None = None
    summarizer_tool_rendering: Literal["markers", "full"] = "markers"
    summarizer_max_output_tokens: PositiveInt = 2000
    summarizer_backoff_s: Seconds = 60.0
    compaction_method: Literal["summary", "trim"] = "summary"
    economize: bool = True
    idle_after_s: Seconds = 300.0
    idle_min_tokens: NonNegativeInt = 16_000
    keep_recent_tokens: NonNegativeInt = 4000
    ledger_max_tokens: NonNegativeInt = 1000
    user_words_max_tokens: NonNegativeInt = 2000
    prepare_at: Share = 0.65
    compact_at: Share = 0.8


class MemorySettings(Section):
    """The [memory] table: the memory block, per-turn recall and extraction."""

    block_max_tokens: NonNegativeInt = 800
    block_deadline_ms: PositiveInt = 250
    recall_each_turn_ms: NonNegativeInt = 250
    recall_max_tokens: PositiveInt = 800
    recall_note: Literal["replay", "ephemeral"] = "replay"
    extract: bool = True
    extract_after_s: Timeout | None = None
    consolidate: bool = True
    review: bool = False
    filter: str = "tags"
    embedder: str | None = None


class ToolSettings(Section):
    """The [tools] table: permissions, caps on results and repeats, and deferred tools.

    Its own tables are keyed by a tool's name, or by a pattern with `*`.
    """

    permissions: dict[str, Permission] = {}
    approval_timeout_s: Timeout = 600.0
    max_result_bytes: Bytes = 16 * 1024
    result_caps: dict[str, Bytes] = {}
    max_identical_failures: PositiveInt = 2
    max_identical_results: NonNegativeInt = 4
    defer_above_tokens: NonNegativeInt = 10_000
    never_defer: list[str] = []
    never_clear: list[str] = []
    reranker: str | None = None


class DelegationSettings(Section):
    """The [delegation] table: the limits on sub-agents, and how long to wait for a report."""

    max_spawn_depth: Annotated[int, Field(ge=0, le=8)] = 1
    max_parallel: PositiveInt = 4
    max_tasks: PositiveInt = 16
    max_report_bytes: Bytes = 8 * 1024
    wait_s: Seconds = 30.0


class AgentSpending(Section):
    """The spending caps that an agent may set for itself, in US dollars."""

    max_per_turn: Price | None = None
    max_per_thread: Price | None = None


class Tiers(Section):
    """An agent's instructions, split by how often they change so that more stays cached."""

    stable: str = ""
    context: str = ""
    volatile: str = ""


class AgentSettings(Section):
    """An [agents.NAME] table: an agent's model, instructions, tools and overrides."""

    model: str | None = None
    """As `provider/id`. Unset: the default agent's."""
    fallback_models: list[str] = []
    """After an outage or a rate limit, a turn goes on with the next of these."""
    options: Options = Field(default_factory=Options)
    description: str = ""
    """Shown to the agents that may delegate to this one."""
    instructions: str | Tiers | None = None
    policies: list[str] = []
    """Short rules that the model could not work out."""
    organization_context: bool = False
    """Whether to send the config file's `[organization]` context."""
    guidance: bool = True
    """Whether to add a few lines on how to use tools. Unset: true."""
    tool_dialect: Dialect = "native"
    """Other than `native`, tools are sent as text."""
    builtin_tools: list[Literal["history", "memory", "request_plan_review", "browser"]] = [
        "history",
        "memory",
    ]
    """Tools that the daemon runs. Unset: `history` and `memory`. With `browser`, it is a browser
    agent, and has no other tool."""
    mcp_servers: list[str] = []
    """Those of the config file that it may use."""
    subagents: list[str] = []
    """The agents that it may delegate to."""
    tool_timeout_s: Timeout = 300.0
    """How long a tool call may go unanswered."""
    context: ContextSettings = ContextSettings()
    """This table and those after it override the config file's, key by key."""
    memory: MemorySettings = MemorySettings()
    tools: ToolSettings = ToolSettings()
    delegation: DelegationSettings = DelegationSettings()
    spending: AgentSpending = AgentSpending()


Definition = Annotated[
    dict[str, Any], BeforeValidator(lambda given: given, json_schema_input_type=AgentSettings)
]
"""A plain dict that the schema describes as `AgentSettings`.

The daemon checks it as it does the config file, so a mistake gets the same explanation. A client
does not, since a later daemon may know more keys.
"""
