"""Every setting, with its type and default. config/config.toml explains each one.

The tables that an app may send too, as an agent's definition, come from `protocol`.
"""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, JsonValue, NonNegativeInt, PositiveInt

from sessiond.config import addresses
from sessiond.core.sites import checked_site
from sessiond.protocol.agent_settings import AgentSettings as AgentSettings
from sessiond.protocol.agent_settings import AgentSpending, Price, Seconds, Timeout
from sessiond.protocol.agent_settings import ContextSettings as ContextSettings
from sessiond.protocol.agent_settings import DelegationSettings as DelegationSettings
from sessiond.protocol.agent_settings import MemorySettings as MemorySettings
from sessiond.protocol.agent_settings import Permission as Permission
from sessiond.protocol.agent_settings import Section as Section
from sessiond.protocol.agent_settings import Tiers as Tiers
from sessiond.protocol.agent_settings import ToolSettings as ToolSettings

DEFAULT_MODEL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"

Window = Annotated[int, Field(ge=256)]
Headers = dict[
    Annotated[str, Field(pattern=r"^[\w-]+$")], Annotated[str, Field(pattern="^[ -~]*$")]
]
DecisionApi = Literal["systemone", "chat", "rule", "random"]
OptionName = Literal[
    "temperature",
    "top_p",
    "max_output_tokens",
    "stop",
    "seed",
    "reasoning_effort",
    "tool_choice",
    "parallel_tool_calls",
    "output_schema",
    "logprobs",
    "stream_usage",
    "encrypted_reasoning",
    "thinking_summary",
]
"""An app's options, then those that sessiond itself asks for."""


class PriceTable(Section):
    """A model's prices, in US dollars per million tokens."""

    input_price: Price | None = None
    cached_price: Price | None = None
    cache_write_price: Price | None = None
    output_price: Price | None = None


class ModelSettings(PriceTable):
    """A model's quirks and prices. Each can be set for a provider, or for some of its models."""

    context_window: Window | None = None
    default_context_window: Window = 32_768
    max_output_tokens: PositiveInt | None = None
    output_limit: PositiveInt | None = None
    family: str | None = None
    price_tiers: dict[Annotated[str, Field(pattern=r"^[0-9]{1,10}$")], PriceTable] = {}
    """The prices of a request whose input is longer than so many tokens."""

    tools: bool = True
    max_tools: Annotated[int, Field(ge=8)] = 128
    images: bool = True
    pdfs: bool = False
    max_attachment_bytes: PositiveInt = 20 * 2**20
    max_image_px: Annotated[int, Field(ge=16)] | None = None
    thinks: bool = False
    unsupported_options: list[OptionName] = []
    schema_with_tools: bool = True
    timestamps: bool = True
    stop_loops: bool = False
    fence_notes: bool = True
    several_system_messages: bool = False
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    seed_field: Literal["seed", "random_seed"] = "seed"

    cache_ttl_s: Seconds = 300.0
    cache_marks: bool = False
    cache_key_field: str | None = None

    reasoning_replay: Literal["never", "with_calls", "always"] = "with_calls"
    signed_reasoning: bool = False
    assistant_defaults: dict[str, JsonValue] = {}
    call_defaults: dict[str, JsonValue] = {}

    sort: Literal["latency", "price", "throughput"] | None = None
    extra_body: dict[str, JsonValue] = {}


class ProviderSettings(ModelSettings):
    """A [providers.NAME] table: how to reach a provider, and the defaults for its models."""

    preset: str | None = None
    api: Literal["openai", "anthropic", "responses"] = "openai"
    base_url: str = ""
    api_key_env: str | None = None
    api_key_header: Annotated[str, Field(pattern=r"^[\w-]+$")] | None = None
    headers: Headers = {}
    transport: Literal["sessiond", "httpx"] = "sessiond"
    list_models: bool = True
    server: Literal["ollama", "llamacpp", "lmstudio"] | None = None
    catalogue_id: str | None = None
    summarizer_model: str | None = None
    models: dict[str, ModelSettings] = {}

    max_attempts: PositiveInt = 4
    retry_delay_s: Seconds = 0.5
    max_retry_wait_s: Seconds = 60.0
    stall_timeout_s: Timeout = 600.0
    call_timeout_s: Timeout = 3600.0


class Spending(AgentSpending):
    """The [spending] table: an agent's caps, and the daily cap, which only the top level sets."""

    max_per_day: Price | None = None


class McpServer(Section):
    """An [mcp_servers.NAME] table: the command or the URL of one MCP server."""

    command: str | None = None
    args: list[str] = []
    cwd: str | None = None
    env: dict[str, str] = {}
    pass_env: list[str] = []
    url: str | None = None
    headers: Headers = {}
    api_key_env: str | None = None
    start_timeout_s: Timeout = 30.0
    timeout_s: Timeout | None = None
    sequential: bool = False


class DecisionSettings(Section):
    """The [decisions] table: the default decision model, and how to reach it."""

    api: DecisionApi | None = None
    url: str | None = None
    model: str | None = None
    api_key_env: str | None = None
    deadline_ms: PositiveInt = 5000
    input_price: Price | None = None
    max_output_tokens: PositiveInt = 8
    rules: dict[str, str] = {}
    seed: int = 0


class BrowserSettings(Section):
    """The [browser] table: the browser agent's program, its writer and its limits."""

    executable: str | None = None
    writer: str | None = None
    allow_sites: list[Annotated[str, AfterValidator(checked_site)]] = []
    max_steps: PositiveInt = 40
    max_options: Annotated[int, Field(ge=10, le=255)] | None = None


class Rail(Section):
    """One rail's settings: the tools that it checks, and the probabilities at which it acts."""

    tools: list[str] = []
    model: str | None = None
    ask_at: Annotated[float, Field(ge=0)] = 0.5
    deny_at: Annotated[float, Field(ge=0)] = 0.9
    on_outage: Literal["closed", "open"] = "closed"


class Rails(Section):
    """The [rails] table: the gate checks tool calls, and the guard checks their results."""

    gate: Rail = Rail()
    guard: Rail = Rail()


class Organization(Section):
    """The [organization] table: shared context for the agents that ask for it."""

    context: str = ""


class DatabaseSettings(Section):
    """The [database] table: the PostgreSQL URL if there is one, durability and the lease."""

    url: str | None = Field(default=None, repr=False)
    synchronous: Literal["full", "normal"] = "full"
    lease_s: Annotated[float, Field(ge=0.5, le=3600)] = 10.0


class DaemonSettings(Section):
    """The [daemon] table: logging, shutdown, idle work, caching and the memory backend."""

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    shutdown_grace_s: Seconds = 10.0
    idle_concurrency: PositiveInt = 2
    head_cache_bytes: NonNegativeInt = 128 * 2**20
    ephemeral_ttl_s: Seconds = 86_400.0
    memory_backend: str | None = None
    memory_backend_options: dict[str, Any] = {}


class TracingSettings(Section):
    """The [tracing] table: whether OpenTelemetry spans are recorded, and where they are sent."""

    enabled: bool | None = None
    endpoint: str | None = Field(default=None, repr=False)

    @property
    def is_asked_for(self) -> bool:
        return bool(self.endpoint) if self.enabled is None else self.enabled


class HttpSettings(Section):
    """The [http] table: the loopback port for OpenAI's API and the RPC, and who may use it."""

    listen: Annotated[str, AfterValidator(addresses.checked_listener)] | None = None
    allow_origins: list[Annotated[str, AfterValidator(addresses.checked_origin)]] = []
    allow_hosts: list[str] = []
    a2a: bool = False


class Limits(Section):
    """The [limits] table: upper bounds on what a client or a turn may use."""

    max_frame_bytes: Annotated[int, Field(ge=256)] = 32 * 2**20
    max_json_depth: Annotated[int, Field(ge=4, le=200)] = 128
    max_json_values: Annotated[int, Field(ge=32)] = 1_000_000
    max_requests_in_flight: PositiveInt = 256
    max_unanswered_bytes: PositiveInt = 128 * 2**20
    max_unread_bytes: PositiveInt = 4 * 2**20
    max_queued_turns: NonNegativeInt = 100
    max_tools: NonNegativeInt = 5000
    max_model_calls: PositiveInt = 200
    max_context_bytes: Annotated[int, Field(ge=2**16)] = 64 * 2**20
    max_page_size: PositiveInt = 2000
    max_page_bytes: PositiveInt = 8 * 2**20
    max_subscriber_backlog_bytes: PositiveInt = 16 * 2**20


class Settings(Section):
    """All of the settings, in the shape of the config file."""

    offline: bool = False
    providers: dict[str, ProviderSettings] = {}
    agents: dict[str, AgentSettings] = {}
    context: ContextSettings = ContextSettings()
    memory: MemorySettings = MemorySettings()
    tools: ToolSettings = ToolSettings()
    delegation: DelegationSettings = DelegationSettings()
    spending: Spending = Spending()
    mcp_servers: dict[Annotated[str, Field(pattern=r"^[A-Za-z][\w-]*$")], McpServer] = {}
    organization: Organization = Organization()
    decisions: DecisionSettings = DecisionSettings()
    rails: Rails = Rails()
    browser: BrowserSettings = BrowserSettings()
    database: DatabaseSettings = DatabaseSettings()
    daemon: DaemonSettings = DaemonSettings()
    tracing: TracingSettings = TracingSettings()
    http: HttpSettings = HttpSettings()
    limits: Limits = Limits()
