"""The settings and agents that apply now: the config file's, and those that apps have defined."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from sessiond.config.decisions import AS_RERANKER
from sessiond.config.resolve import Agent, agent_names, check_agent, resolve_agent
from sessiond.config.settings import AgentSettings, Settings
from sessiond.core import outputs, workers
from sessiond.core.errors import NotFound
from sessiond.core.threads import Thread
from sessiond.memory.plugin_loader import load_filter
from sessiond.protocol.options import Options
from sessiond.providers.catalogue.lookup import Catalogue
from sessiond.providers.embeddings import check_installed
from sessiond.tools.finder import load_reranker

ByApp = dict[str, dict[str, AgentSettings]]

_CACHED_AGENTS = 256


class AgentResolver:
    """Resolves agents by name. It never changes: a reload or a new definition makes another."""

    def __init__(self, settings: Settings, by_app: ByApp) -> None:
        self.by_app = by_app
        self.resolve = lru_cache(_CACHED_AGENTS)(self._resolve)
        self._settings = settings

    def names(self, app: str = "") -> list[str]:
        return agent_names(self._settings, self.by_app.get(app))

    def require_somewhere(self, name: str) -> None:
        """Raise NotFound unless the config file or some app defines this agent."""
        self.resolve(name, None, self._defined_by(name))

    def require_for(self, name: str, app: str) -> None:
        """Raise NotFound unless this app's threads can use the agent, naming the app that can."""
        if name not in self.names(app) and (owner := self._defined_by(name)):
            raise NotFound(
                f"The agent {name!r} is only for threads of the app {owner!r}.",
                "Import for that app, or name another agent.",
            )
        self.resolve(name, None, app)

    def check(self, name: str, app: str = "") -> None:
        """Check an agent, and raise now what would otherwise fail its first turn."""
        agent = check_agent(self._settings, name, self.by_app.get(app))
        load_filter(agent.memory.filter)
        if agent.tools.reranker and agent.tools.reranker != AS_RERANKER:
            load_reranker(agent.tools.reranker)
        if agent.memory.embedder:
            check_installed(agent.memory.embedder)

    def _defined_by(self, name: str) -> str:
        return next((app for app, defined in self.by_app.items() if name in defined), "")

    def _resolve(
        self, name: str, model: str | None = None, app: str = "", ancestors: tuple[str, ...] = ()
    ) -> Agent:
        agent = resolve_agent(self._settings, name, model, self.by_app.get(app))
        if ancestors:
            return agent.under(self.resolve(ancestors[-1], None, app, ancestors[:-1]))
        return agent


class Config:
    """The current settings and agents. Read them at each use, since a reload replaces both."""

    def __init__(self, settings: Settings, catalogue: Catalogue) -> None:
        self.settings = settings
        self.agents = AgentResolver(settings, {})
        self._catalogue = catalogue
        self._adapted: dict[int, tuple[Agent, Agent]] = {}
        """Each resolved agent by its `id`, with its adapted twin, which caches its prefixes."""

    def adopt(self, settings: Settings, agents: AgentResolver) -> None:
        self.settings, self.agents = settings, agents
        self._adapted.clear()

    def agent(self, thread: Thread, model: str | None = None) -> Agent:
        """Resolve the agent that a thread runs as, on its own model or on another."""
        ancestors = tuple(thread.assignment["ancestors"]) if thread.assignment else ()
        return self.adapted(
            self.agents.resolve(thread.agent, model or thread.model, thread.app, ancestors)
        )

    def adapted(self, agent: Agent) -> Agent:
        """Give an agent's model the window and the abilities that the catalogue knows by now."""
        if (adapted := self._catalogue.adapted(agent.model)) is agent.model:
            return agent
        if id(agent) not in self._adapted or self._adapted[id(agent)][1].model != adapted:
            if len(self._adapted) >= _CACHED_AGENTS:
                self._adapted.clear()
            self._adapted[id(agent)] = (agent, replace(agent, model=adapted))
        return self._adapted[id(agent)][1]

    async def prepared_agent(self, thread: Thread, model: str | None = None) -> Agent:
        """Resolve a thread's agent, after giving the catalogue a moment to learn of its model."""
        await self._catalogue.prepare(self.agent(thread, model).model)
        return self.agent(thread, model)


async def checked_options(options: Options | None) -> dict[str, Any] | None:
    """Check a client's options for what their types cannot show, and return them as stored."""
    if options and options.output_schema is not None:
        await workers.run(outputs.check_schema, options.output_schema)
    return (options and options.chosen()) or None
