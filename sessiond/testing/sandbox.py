"""A host that can reach only a temporary folder and a scripted model.

It reads no config file, key or SESSIOND_ variable of the user's. Every provider is the scripted
model, so an app's code runs with the model names that it has in production.
"""

from functools import partial
from pathlib import Path
from typing import Any

from sessiond.config.keys import Keys
from sessiond.config.load import check_types, checked, merged
from sessiond.config.models import Model
from sessiond.config.paths import Paths
from sessiond.config.presets import PRESETS
from sessiond.config.settings import Settings
from sessiond.core.purposes import occasion
from sessiond.daemon import Outside
from sessiond.embedded.hosting import HostThread
from sessiond.providers import http, network
from sessiond.providers.endpoints import Endpoints
from sessiond.providers.local.supervisor import LocalModels
from sessiond.providers.types import Listener
from sessiond.testing.model import PURPOSE_HEADER, SUMMARIZER

_PROVIDER = "scripted"
_DEFAULTS = {
    "providers": {_PROVIDER: {"context_window": 128_000}},
    "agents": {"default": {"model": f"{_PROVIDER}/model"}},
    "context": {"summarizer_provider": _PROVIDER, "summarizer_model": SUMMARIZER},
    # A busy test machine must not make memory late.
    "memory": {"block_deadline_ms": 20_000, "recall_each_turn_ms": 20_000},
    "database": {"synchronous": "normal"},
    "daemon": {"shutdown_grace_s": 0},
}
_PROVIDER_DEFAULTS = {"max_attempts": 1, "retry_delay_s": 0, "timestamps": False}
_FORCED = {
    "offline": True,
    "database": {"url": None},
    "daemon": {"memory_backend": None, "memory_backend_options": {}},
    "memory": {"embedder": None},
    "tracing": {"enabled": None, "endpoint": None},  # Only the test's own provider gets spans.
}


class SandboxedHost(HostThread):
    """A host in `home` whose every model is at `url`, whatever its settings say."""

    def __init__(self, home: Path, url: str, settings: dict[str, Any]) -> None:
        paths = _Paths(home / "config.toml", home, home / "cache", home / "sessiond.sock")
        super().__init__(paths, settings, Outside({}, partial(_ScriptedEndpoints, url)))
        self._url = url

    def read_settings(self) -> Settings:
        chosen = merged(_DEFAULTS, self._settings)
        check_types(chosen, "`settings`")  # What follows takes tables for granted.
        names = [*PRESETS, *chosen["providers"]]
        here = {"base_url": self._url, "api": "openai", "api_key_env": "", "list_models": False}
        chosen = merged({"providers": dict.fromkeys(names, _PROVIDER_DEFAULTS)}, chosen)
        chosen = merged(chosen, {**_FORCED, "providers": dict.fromkeys(names, here)})
        return checked(chosen, "`settings`")


class _Paths(Paths):
    """Paths with no vocabulary from elsewhere, so that tokens count the same on every machine."""

    @property
    def vocabulary(self) -> Path:
        return self.cache / "tiktoken"


class _ScriptedEndpoints(Endpoints):
    """Leads every call to the scripted model, with no key, and tells it what the call is for."""

    def __init__(self, url: str, local: LocalModels, keys: Keys) -> None:
        super().__init__(local, keys)
        self._client = network.new_client(f"{url}/")

    async def of(self, model: Model, listener: Listener | None = None) -> http.Endpoint:
        why = occasion()
        return http.Endpoint(self._client, None, {PURPOSE_HEADER: why.purpose} if why else {})

    async def close(self) -> None:
        await self._client.aclose()
