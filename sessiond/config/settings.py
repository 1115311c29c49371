"""Every setting, with its type and default. config/config.toml explains each one."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

DEFAULT_MODEL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"

Seconds = Annotated[float, Field(ge=0, le=1e9)]
Timeout = Annotated[float, Field(gt=0, le=1e9)]
Price = Annotated[float, Field(ge=0, le=1e9)]
Share = Annotated[float, Field(gt=0, le=1)]
Window = Annotated[int, Field(ge=256)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ModelSettings(Section):
    context_window: Window | None = None
    input_price: Price | None = None
    cached_price: Price | None = None
    output_price: Price | None = None


class ProviderSettings(Section):
    """A provider's profile: where it is, and its quirks, as data."""

    api: Literal["openai"] = "openai"
    base_url: str = ""
    api_key_env: str | None = None
    context_window: Window = 32_768
    models: dict[str, ModelSettings] = {}

    tools: bool = True
    images: bool = True
    timestamps: bool = True
    several_system_messages: bool = False
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    cache_ttl_s: Seconds = 300.0

    max_attempts: PositiveInt = 4
    retry_delay_s: Seconds = 0.5
    max_retry_wait_s: Seconds = 60.0
    stall_timeout_s: Timeout = 120.0


class ContextSettings(Section):
    summarizer_model: str | None = None
    summarizer_provider: str | None = None
    summarizer_tool_rendering: Literal["markers", "full"] = "markers"
    summarizer_max_output_tokens: PositiveInt = 2000
    summarizer_backoff_s: Seconds = 60.0
    compaction_method: Literal["summary", "trim"] = "summary"
    idle_after_s: Seconds = 300.0
    idle_min_tokens: NonNegativeInt = 16_000
    keep_recent_tokens: NonNegativeInt = 4000
    ledger_max_tokens: NonNegativeInt = 1000
    prepare_at: Share = 0.65
    compact_at: Share = 0.8


class MemorySettings(Section):
    block_max_tokens: NonNegativeInt = 800
    block_deadline_ms: PositiveInt = 250
    recall_each_turn_ms: NonNegativeInt = 250
    recall_max_tokens: PositiveInt = 400
    recall_note: Literal["replay", "ephemeral"] = "replay"
    extract: bool = True
    extract_after_s: Timeout | None = None
    review: bool = False
    filter: str = "tags"
    embedder: str | None = None


class Tiers(Section):
    stable: str = ""
    context: str = ""
    volatile: str = ""


class AgentSettings(Section):
    model: str | None = None
    instructions: str | Tiers | None = None
    builtin_tools: list[Literal["history", "memory"]] = ["history", "memory"]
    tool_timeout_s: Timeout = 300.0
    context: ContextSettings = ContextSettings()
    memory: MemorySettings = MemorySettings()


class DatabaseSettings(Section):
    synchronous: Literal["full", "normal"] = "full"


class DaemonSettings(Section):
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    shutdown_grace_s: Seconds = 10.0
    idle_concurrency: PositiveInt = 2
    head_cache_bytes: NonNegativeInt = 128 * 2**20
    memory_backend: str | None = None
    memory_backend_options: dict[str, Any] = {}


class Limits(Section):
    max_frame_bytes: Annotated[int, Field(ge=256)] = 32 * 2**20
    max_json_depth: Annotated[int, Field(ge=4, le=200)] = 128
    max_requests_in_flight: PositiveInt = 256
    max_queued_turns: NonNegativeInt = 100
    max_tools: NonNegativeInt = 5000
    max_model_calls: PositiveInt = 200
    max_page_size: PositiveInt = 2000
    max_subscriber_backlog_bytes: PositiveInt = 16 * 2**20


class Settings(Section):
    offline: bool = False
    providers: dict[str, ProviderSettings] = {}
    agents: dict[str, AgentSettings] = {}
    context: ContextSettings = ContextSettings()
    memory: MemorySettings = MemorySettings()
    database: DatabaseSettings = DatabaseSettings()
    daemon: DaemonSettings = DaemonSettings()
    limits: Limits = Limits()
