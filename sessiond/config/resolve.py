"""Works out what applies to one thread: its agent's model, instructions, tools and settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

from sessiond.config.browsing import BROWSER, as_decision_model, built_in_agent
from sessiond.config.decisions import AS_RERANKER, Decider, deciders_in_use, resolve_decider
from sessiond.config.models import Model, layered, matching, resolve_model
from sessiond.config.presets import (
    DECISION,
    LOCAL,
    LOCAL_CONTEXT,
    LOCAL_EMBEDDERS,
    TOO_SMALL_TO_LEARN,
    TRIAL_CONTEXT,
    TRIAL_MODELS,
)
from sessiond.config.settings import (
    DEFAULT_MODEL,
    AgentSettings,
    ContextSettings,
    DelegationSettings,
    MemorySettings,
    Permission,
    Settings,
    Spending,
    ToolSettings,
)
from sessiond.core import outputs
from sessiond.core.errors import InvalidParams, NotFound
from sessiond.core.generations import Prefix
from sessiond.core.suggestions import suggestion

Defined = Mapping[str, AgentSettings]
"""The agents of one app. For that app's threads, they come before the config file's."""

_STRICTNESS = get_args(Permission).index
ONLY_AT_THE_TOP = ("memory", "request_plan_review")


@dataclass(frozen=True)
class Agent:
    """A resolved agent: the models, tools, permissions and settings that apply to a thread."""

    name: str
    own: AgentSettings
    model: Model
    fallbacks: tuple[str, ...]
    """The names of the models to go on with, in order, when its own is down."""
    summarizer: Model
    decider: Decider | None
    """Set if its model is a decision model."""
    organization: str
    builtin_tools: tuple[str, ...]
    mcp_servers: tuple[str, ...]
    subagents: Mapping[str, str]
    """Those that it may delegate to, with their descriptions."""
    rules: tuple[Sequence[Mapping[str, Permission]], ...]
    """Each answers from the first of its tables that names a tool. The strictest answer holds."""
    context: ContextSettings
    memory: MemorySettings
    tools: ToolSettings
    delegation: DelegationSettings
    spending: Spending
    depth: int = 0
    plain_prefixes: dict[bool, Prefix] = field(default_factory=dict, init=False, compare=False)
    """Kept for its threads that bring no tools, by whether they use memory."""

    @property
    def extract_after_s(self) -> float:
        default = ContextSettings().idle_after_s
        return self.memory.extract_after_s or self.context.idle_after_s or default

    @property
    def browses(self) -> bool:
        return BROWSER in self.builtin_tools

    @property
    def may_delegate(self) -> bool:
        return bool(self.subagents) and self.depth < self.delegation.max_spawn_depth

    def permission(self, tool: str, default: Permission) -> Permission:
        """Return the strictest permission that the agent's rules give a tool."""

        def answer(tables: Sequence[Mapping[str, Permission]]) -> Permission:
            for table in tables:
                if found := matching(sorted(table, key=lambda p: _STRICTNESS(table[p])), tool):
                    return table[found[-1]]
            return default

        return max(map(answer, self.rules), key=_STRICTNESS)

    def approval_expiry(self, asked_at: int) -> int:
        return asked_at + round(self.tools.approval_timeout_s * 1000)

    def result_cap(self, tool: str) -> int:
        found = matching(self.tools.result_caps, tool)
        return self.tools.result_caps[found[-1]] if found else self.tools.max_result_bytes

    def under(self, parent: "Agent") -> "Agent":
        """Return this agent as a sub-agent of `parent`.

        It can do nothing that its parent cannot, and has its parent's limits. A browser is the
        exception: no chat agent has one, and listing a browser agent is what grants it.
        """
        inherited = {BROWSER, *parent.builtin_tools} - set(ONLY_AT_THE_TOP)
        return replace(
            self,
            builtin_tools=tuple(name for name in self.builtin_tools if name in inherited),
            mcp_servers=tuple(name for name in self.mcp_servers if name in parent.mcp_servers),
            rules=(*self.rules, *parent.rules),
            delegation=parent.delegation,
            spending=parent.spending,
            depth=parent.depth + 1,
        )


def agent_names(settings: Settings, defined: Defined | None = None) -> list[str]:
    return sorted({"default", *settings.agents, *(defined or ())})


def providers_in_use(settings: Settings) -> dict[str, list[str]]:
    """Map each provider that has a table, or that an agent would call, to its models' ids."""
    found: dict[str, set[str]] = {name: set() for name in settings.providers}
    models: list[Model] = []
    for name in agent_names(settings):
        agent = resolve_agent(settings, name)
        models += [agent.model, agent.summarizer]
        models += [resolve_model(settings, each) for each in agent.fallbacks]
        if agent.memory.embedder not in (None, "", *LOCAL_EMBEDDERS):
            models.append(resolve_model(settings, str(agent.memory.embedder)))
    models += [each.model for each in deciders_in_use(settings) if each.model]
    if settings.browser.writer:
        models.append(resolve_model(settings, settings.browser.writer))
    for model in models:
        if model.provider != DECISION:
            found.setdefault(model.provider, set()).add(model.id)
    return {name: sorted(ids) for name, ids in found.items()}


def resolve_agent(
    settings: Settings, name: str, model_name: str | None = None, defined: Defined | None = None
) -> Agent:
    """Resolve an agent by laying its own settings over the top-level ones."""
    built_in = {"default": AgentSettings(), BROWSER: built_in_agent(settings)}
    known = {**built_in, **settings.agents, **(defined or {})}
    if name not in known:
        meant = suggestion(name, agent_names(settings, defined), "agents")
        raise NotFound(
            f"There is no agent {name!r}.",
            f"{meant}Or add [agents.{name}] to the config file.",
        )
    own, default = known[name], settings.agents.get("default") or AgentSettings()
    model = resolve_model(settings, model_name or own.model or default.model or DEFAULT_MODEL)
    if BROWSER in own.builtin_tools:
        model = resolve_model(settings, as_decision_model(model.name))

    has_own = own.model or "fallback_models" in own.model_fields_set
    fallbacks = dict.fromkeys((own if has_own else default).fallback_models)

    context = layered(settings.context, own.context)
    provider = context.summarizer_provider or model.provider
    table = settings.providers.get(provider)
    if table and table.summarizer_model and not context.summarizer_model:
        named = {"summarizer_provider": provider, "summarizer_model": table.summarizer_model}
        context = context.model_copy(update=named)
    summarizer = resolve_model(settings, f"{provider}/{context.summarizer_model or model.id}")
    if model.provider == LOCAL:
        if matching(TRIAL_MODELS, model.id):
            context = layered(TRIAL_CONTEXT, context)
        context = layered(LOCAL_CONTEXT, context)
    memory = layered(settings.memory, own.memory)
    if summarizer.provider == LOCAL and not context.summarizer_model:
        context = layered(ContextSettings(compaction_method="trim"), context)
        if matching(TOO_SMALL_TO_LEARN, summarizer.id):
            memory = layered(MemorySettings(extract=False), memory)
    decider = resolve_decider(settings, model.name) if model.provider == DECISION else None
    if summarizer.provider == DECISION:  # It cannot write.
        context = layered(context, ContextSettings(compaction_method="trim"))
        memory = layered(memory, MemorySettings(extract=False))
    if decider:
        memory = layered(memory, MemorySettings(block_max_tokens=0, recall_each_turn_ms=0))
    if memory.embedder and memory.embedder not in LOCAL_EMBEDDERS:
        resolve_model(settings, memory.embedder)

    tools = layered(settings.tools, own.tools)
    rules = [[own.tools.permissions, settings.tools.permissions]]
    spending = layered(settings.spending, own.spending)
    if name in (defined or ()):  # An app may be stricter than the user, but never looser.
        rules.append([settings.tools.permissions])
        caps = ((key, cap, getattr(spending, key)) for key, cap in settings.spending)
        lower = {k: cap for k, cap, its in caps if cap is not None and (its is None or cap < its)}
        spending = spending.model_copy(update=lower)
    return Agent(
        name=name,
        own=own,
        model=model,
        fallbacks=tuple(each for each in fallbacks if each != model.name),
        summarizer=summarizer,
        decider=decider,
        organization=settings.organization.context if own.organization_context else "",
        builtin_tools=tuple(dict.fromkeys(own.builtin_tools)),
        mcp_servers=tuple(s for s in dict.fromkeys(own.mcp_servers) if s in settings.mcp_servers),
        subagents={each: known[each].description for each in own.subagents if each in known},
        rules=tuple(rules),
        context=context,
        memory=memory,
        tools=tools,
        delegation=layered(settings.delegation, own.delegation),
        spending=spending,
    )


def check_agent(settings: Settings, name: str, defined: Defined | None = None) -> Agent:
    """Resolve an agent, and refuse a fallback model, MCP server or sub-agent that is not defined.

    `resolve_agent` itself passes over one that has since gone.
    """
    agent = resolve_agent(settings, name, None, defined)
    if agent.tools.reranker == AS_RERANKER:
        resolve_decider(settings)
    for fallback in agent.fallbacks:
        if resolve_model(settings, fallback).provider == DECISION:
            raise InvalidParams(
                f"The fallback {fallback!r} is a decision model.", "Name a chat model."
            )
    outputs.check_schema(agent.own.options.output_schema)
    _check_names("MCP server", agent.own.mcp_servers, list(settings.mcp_servers))
    _check_names("agent", agent.own.subagents, [*agent_names(settings, defined), BROWSER])
    return agent


def _check_names(noun: str, given: Sequence[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            meant = suggestion(name, known, f"{noun}s")
            raise InvalidParams(f"There is no {noun} {name!r}.", f"{meant}Define it first.")
