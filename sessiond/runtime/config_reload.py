"""Changes the settings, keys or agents while the daemon runs. A bad change changes nothing."""

import logging
from collections.abc import Callable
from typing import Any

import anyio

from sessiond.config.keys import Keys
from sessiond.config.load import read_agent
from sessiond.config.provider_keys import variable_of
from sessiond.config.settings import AgentSettings, Settings
from sessiond.core import workers
from sessiond.core.errors import ConfigError, InvalidParams, NotFound
from sessiond.providers.gateway import Gateway
from sessiond.runtime.config import AgentResolver, ByApp, Config
from sessiond.store.database import Database
from sessiond.store.queries import agents
from sessiond.tools.mcp_servers import McpServers

log = logging.getLogger(__name__)

_READ_ONCE: dict[str, Callable[[Settings], object]] = {
    "offline": lambda settings: settings.offline,
    "database": lambda settings: settings.database,
    "tracing": lambda settings: settings.tracing,
    "http.listen": lambda settings: settings.http.listen,
    "http.a2a": lambda settings: settings.http.a2a,
    "daemon.idle_concurrency": lambda settings: settings.daemon.idle_concurrency,
    "daemon.memory_backend": lambda s: (s.daemon.memory_backend, s.daemon.memory_backend_options),
}


class ConfigReloader:
    """Checks new settings and agent definitions, then puts them into effect."""

    def __init__(
        self,
        load: Callable[[], Settings],
        on_change: Callable[[], None],
        *,
        config: Config,
        database: Database,
        keys: Keys,
        gateway: Gateway,
        mcp: McpServers,
    ) -> None:
        self._on_change = on_change
        self._load = load
        self._at_start = config.settings
        self._changing = anyio.Lock()
        self._config = config
        self._database = database
        self._keys = keys
        self._gateway = gateway
        self._mcp = mcp

    async def start(self) -> None:
        """Load the agents that apps have stored, and check those in the config file."""
        await self._load_keys()
        self._adopt(self._at_start, _checked(self._at_start, await self._stored()))

    async def reread_agents(self) -> None:
        """Load the apps' agents again, after another daemon has changed them."""
        async with self._changing:
            self._adopt(
                self._config.settings, AgentResolver(self._config.settings, await self._stored())
            )

    async def reload(self) -> list[str]:
        """Read the config file and the keys again. Returns the settings that need a restart."""
        async with self._changing:
            try:
                settings = await workers.run(self._load)
                by_app = self._config.agents.by_app
                checked = await workers.run(_checked, settings, by_app)
            except ConfigError as error:
                log.warning("[config] not reloaded; the old settings stay: %s", error)
                raise
            await self._load_keys()
            self._gateway.forget()
            self._adopt(settings, checked)
        logging.getLogger("sessiond").setLevel(settings.daemon.log_level.upper())
        later = [name for name, of in _READ_ONCE.items() if of(settings) != of(self._at_start)]
        log.info("[config] reloaded%s", f"; restart for {', '.join(later)}" if later else "")
        return later

    async def save_key(self, provider: str, key: str | None) -> None:
        """Store a provider's key and put it into effect. A `key` of None removes it."""
        async with self._changing:
            variable = variable_of(self._config.settings, provider)
            with anyio.CancelScope(shield=True):  # What follows must go with the new file.
                await workers.run(self._keys.save, variable, key)
            self._gateway.forget()
            self._mcp.configure(self._config.settings)
        log.info("[config] key %s provider=%r", "removed" if key is None else "set", provider)

    async def define(self, app: str, name: str, definition: dict[str, Any] | None) -> None:
        """Store an app's agent and put it into effect. A `definition` of None deletes it."""
        async with self._changing:
            own = dict(self._config.agents.by_app.get(app, {}))
            if definition is not None:
                own[name] = read_agent(definition)
            elif own.pop(name, None) is None:
                raise NotFound(f"App {app!r} has no agent {name!r}.", "See agent/list.")
            changed = AgentResolver(self._config.settings, self._config.agents.by_app | {app: own})
            if definition is not None:
                try:
                    await workers.run(changed.check, name, app)
                except ConfigError as error:
                    raise InvalidParams(error.message, error.hint) from None
            await self._database.write(agents.save, app, name, definition)
            self._adopt(self._config.settings, changed)

    async def _load_keys(self) -> None:
        with anyio.CancelScope(shield=True):  # The new keys must not go without the new settings.
            await workers.run(self._keys.load)
        for problem in self._keys.problems:
            log.warning("[config] %s", problem)

    async def _stored(self) -> ByApp:
        by_app: ByApp = {}
        for app, name, definition in await self._database.read(agents.every):
            by_app.setdefault(app, {})[name] = AgentSettings.model_validate(definition)
        return by_app

    def _adopt(self, settings: Settings, known: AgentResolver) -> None:
        self._config.adopt(settings, known)
        self._mcp.configure(settings)
        self._on_change()


def _checked(settings: Settings, by_app: ByApp) -> AgentResolver:
    """Build the agents, and check those in the config file.

    An app's agent that no longer resolves fails its own turns, and blocks nothing else.
    """
    known = AgentResolver(settings, by_app)
    for name in known.names():
        known.check(name)
    return known
