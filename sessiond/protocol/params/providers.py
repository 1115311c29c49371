"""The parameters of provider/*."""

from pydantic import Field

from sessiond.protocol.params.base import Name, Params


class OfProvider(Params):
    """Parameters that name a provider: a preset, or a table of the config file."""

    provider: Name


class ProviderSetKey(OfProvider):
    """A provider, and the key to use for it."""

    key: str = Field(repr=False)
    """Spaces, quotes and invisible characters around it are dropped."""
