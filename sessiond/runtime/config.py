"""The settings and agents that apply now: the config file's, and those that apps have defined."""

from functools import lru_cache

from sessiond.config.decisions import AS_RERANKER
from sessiond.config.resolve import Agent, agent_names, check_agent, resolve_agent
from sessiond.config.settings import AgentSettings, Settings
from sessiond.core.threads import Thread
from sessiond.memory.plugin_loader import load_filter
from sessiond.providers.embeddings import check_installed
from sessiond.tools.finder import load_reranker

ByApp = dict[str, dict[str, AgentSettings]]


class AgentResolver:
    """Resolves agents by name. It never changes: a reload or a new definition makes another."""

    def __init__(self, settings: Settings, by_app: ByApp) -> None:
        self.by_app = by_app
        self.resolve = lru_cache(256)(self._resolve)
        self._settings = settings

    def names(self, app: str = "") -> list[str]:
        return agent_names(self._settings, self.by_app.get(app))

    def check(self, name: str, app: str = "") -> None:
        """Check an agent, and raise now what would otherwise fail its first turn."""
        agent = check_agent(self._settings, name, self.by_app.get(app))
        load_filter(agent.memory.filter)
        if agent.tools.reranker and agent.tools.reranker != AS_RERANKER:
            load_reranker(agent.tools.reranker)
        if agent.memory.embedder:
            check_installed(agent.memory.embedder)

    def _resolve(
        self, name: str, model: str | None = None, app: str = "", ancestors: tuple[str, ...] = ()
    ) -> Agent:
        agent = resolve_agent(self._settings, name, model, self.by_app.get(app))
        if ancestors:
            return agent.under(self.resolve(ancestors[-1], None, app, ancestors[:-1]))
        return agent


class Config:
    """The current settings and agents. Read them at each use, since a reload replaces both."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.agents = AgentResolver(settings, {})

    def adopt(self, settings: Settings, agents: AgentResolver) -> None:
        self.settings, self.agents = settings, agents

    def agent(self, thread: Thread) -> Agent:
        """Resolve the agent that a thread runs as."""
        ancestors = tuple(thread.assignment["ancestors"]) if thread.assignment else ()
        return self.agents.resolve(thread.agent, thread.model, thread.app, ancestors)
