"""provider/*. Keys belong to one daemon, so a cluster never passes these on."""

from sessiond.config import provider_keys
from sessiond.protocol import params, results
from sessiond.server.methods import Methods, Peer, Route

methods = Methods()


@methods.add("provider/list", repeatable=True, read_only=True, route=Route.NO_DATABASE)
async def list_providers(peer: Peer, request: params.Params) -> results.Providers:
    """List the providers, and whether each has a key. None is contacted."""
    return provider_keys.describe_all(peer.host.config.settings, peer.host.keys)


@methods.add(
    "provider/set_key", raises=["not_found", "config"], repeatable=True, route=Route.NO_DATABASE
)
async def set_key(peer: Peer, request: params.ProviderSetKey) -> results.ProviderInfo:
    """Write a provider's key to this daemon's `env` file. The next model call uses it."""
    return await _saved(peer, request.provider, request.key)


@methods.add(
    "provider/remove_key", raises=["not_found", "config"], repeatable=True, route=Route.NO_DATABASE
)
async def remove_key(peer: Peer, request: params.OfProvider) -> results.ProviderInfo:
    """Remove a provider's key from this daemon's `env` file. The environment's then applies."""
    return await _saved(peer, request.provider, None)


async def _saved(peer: Peer, provider: str, key: str | None) -> results.ProviderInfo:
    await peer.host.reloader.save_key(provider, key)
    return provider_keys.describe(peer.host.config.settings, peer.host.keys, provider)
