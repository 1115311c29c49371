"""Works out what applies to one thread: its model, instructions, context and memory settings."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import urlsplit

from sessiond.config.presets import LOCAL, LOCAL_CONTEXT, PRESETS
from sessiond.config.settings import (
    DEFAULT_MODEL,
    AgentSettings,
    ContextSettings,
    MemorySettings,
    ModelSettings,
    ProviderSettings,
    Section,
    Settings,
    Tiers,
)
from sessiond.core.errors import InvalidParams, NotFound

_S = TypeVar("_S", bound=Section)


@dataclass(frozen=True)
class Model:
    provider: str
    id: str
    profile: ProviderSettings

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.id}"

    @property
    def settings(self) -> ModelSettings:
        return self.profile.models.get(self.id) or ModelSettings()

    @property
    def context_window(self) -> int:
        return self.settings.context_window or self.profile.context_window


@dataclass(frozen=True)
class Agent:
    name: str
    model: Model
    summarizer: Model
    instructions: str | Tiers | None
    builtin_tools: tuple[str, ...]
    tool_timeout_s: float
    context: ContextSettings
    memory: MemorySettings

    @property
    def extract_after_s(self) -> float:
        default = ContextSettings().idle_after_s
        return self.memory.extract_after_s or self.context.idle_after_s or default


def nearest(word: str, names: Iterable[str]) -> str:
    return difflib.get_close_matches(word[:100], list(names), n=1, cutoff=0)[0]


def agent_names(settings: Settings) -> list[str]:
    return sorted({"default", *settings.agents})


def resolve_provider(settings: Settings, name: str) -> ProviderSettings:
    known = PRESETS | settings.providers
    if name not in known:
        raise InvalidParams(
            f"There is no provider {name!r}.",
            f"Did you mean {nearest(name, known)!r}? Or add [providers.{name}] to the config file.",
        )
    profile = _layered(PRESETS.get(name, known[name]), known[name])
    if name != LOCAL and not _is_http_url(profile.base_url):
        raise InvalidParams(
            f"Provider {name!r} has no usable base_url.",
            'Give one such as "http://127.0.0.1:8080/v1".',
        )
    return profile


def resolve_model(settings: Settings, name: str) -> Model:
    provider, _, model_id = name.partition("/")
    if not model_id:
        raise InvalidParams(
            f"{name!r} is not a model name.",
            "Write the provider, a slash and the provider's own id, as in ollama/llama3.2.",
        )
    return Model(provider, model_id, resolve_provider(settings, provider))


def resolve_agent(settings: Settings, name: str, model_name: str | None = None) -> Agent:
    if name not in agent_names(settings):
        raise NotFound(
            f"There is no agent {name!r}.",
            f"Did you mean {nearest(name, agent_names(settings))!r}? "
            f"Or add [agents.{name}] to the config file.",
        )
    own = settings.agents.get(name) or AgentSettings()
    default = settings.agents.get("default") or AgentSettings()
    model = resolve_model(settings, model_name or own.model or default.model or DEFAULT_MODEL)

    context = _layered(settings.context, own.context)
    provider = context.summarizer_provider or model.provider
    summarizer = resolve_model(settings, f"{provider}/{context.summarizer_model or model.id}")
    if model.provider == LOCAL:
        context = _layered(LOCAL_CONTEXT, context)
    memory = _layered(settings.memory, own.memory)
    if summarizer.provider == LOCAL and not context.summarizer_model:
        context = _layered(ContextSettings(compaction_method="trim"), context)
        memory = _layered(MemorySettings(extract=False), memory)
    if memory.embedder and memory.embedder != LOCAL:
        resolve_model(settings, memory.embedder)

    return Agent(
        name=name,
        model=model,
        summarizer=summarizer,
        instructions=own.instructions,
        builtin_tools=tuple(own.builtin_tools),
        tool_timeout_s=own.tool_timeout_s,
        context=context,
        memory=memory,
    )


def _layered(base: _S, over: _S) -> _S:
    """`base`, with every key that was set explicitly in `over`."""
    return base.model_copy(update={key: getattr(over, key) for key in over.model_fields_set})


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
