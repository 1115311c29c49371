"""Providers, and whether they have keys."""

from sessiond.protocol.results.base import Result


class ProviderInfo(Result):
    """A provider, and the state of its key. The key itself is never sent."""

    provider: str
    in_use: bool
    """Whether the config file has a table for it, or names one of its models."""
    needs_key: bool
    has_key: bool
    """Whether a key is set and well formed. The provider is not asked whether it is valid."""
    key_variable: str | None
    """Its `api_key_env`."""
    key_source: str | None
    """`file` or `environment`. The file wins."""
    problem: str | None = None
    """Why a key that is set cannot be used."""


class Providers(Result):
    """The presets and the config file's providers, by name."""

    providers: list[ProviderInfo]
    key_file: str
    """The path of the `env` file."""
    warnings: list[str]
    """What cannot be read in that file."""
