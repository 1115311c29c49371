"""Keeps one HTTP client for each provider's address, and gives it the key of the moment."""

import anyio

from sessiond.config.keys import Keys
from sessiond.config.models import Model
from sessiond.config.presets import LOCAL
from sessiond.core import workers
from sessiond.providers import http, network
from sessiond.providers.formats import registry
from sessiond.providers.local.supervisor import LocalModels
from sessiond.providers.types import Listener


class Endpoints:
    """Finds where a model is reached. The embedded one is started on first use."""

    def __init__(self, local: LocalModels, keys: Keys) -> None:
        self.priority = local.priority
        """Says who has the embedded model."""
        self._local = local
        self._keys = keys
        self._known: dict[tuple[object, ...], http.Endpoint] = {}
        self._connecting = anyio.Lock()

    async def of(self, model: Model, listener: Listener | None = None) -> http.Endpoint:
        if model.provider == LOCAL:
            return await self._local.endpoint(model, listener or Listener())
        profile = model.profile
        key = self._keys.of_provider(model.provider, profile.api_key_env, model.may_lack_key)
        place = (
            *(profile.base_url, profile.api, profile.api_key_env, profile.api_key_header),
            *(profile.transport, *profile.headers.items()),
        )
        if (known := self._known.get(place)) and known.key == key:
            return known
        async with self._connecting:
            if known := self._known.get(place):
                client = known.client
            else:
                url = registry.base_url(profile)
                client = await workers.run(network.new_client, url, None, profile.transport)
            self._known[place] = http.Endpoint(client, key, registry.headers(profile, key))
            return self._known[place]

    async def close(self) -> None:
        for endpoint in self._known.values():
            await endpoint.client.aclose()
