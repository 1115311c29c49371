"""Says which variable holds each provider's key, and whether it is set."""

from sessiond.config.keys import Keys
from sessiond.config.models import over_preset
from sessiond.config.presets import LOCAL, PRESETS
from sessiond.config.resolve import providers_in_use
from sessiond.config.settings import Settings
from sessiond.core.errors import InvalidParams, NotFound, ProviderError
from sessiond.core.secrets import mask_secrets
from sessiond.core.suggestions import did_you_mean
from sessiond.protocol.results import ProviderInfo, Providers


def variables(settings: Settings) -> dict[str, str | None]:
    """Map every provider to its `api_key_env`, even a preset that has no address yet."""
    names = sorted({*PRESETS, *settings.providers} - {LOCAL})
    return {name: over_preset(settings, name).api_key_env or None for name in names}


def variable_of(settings: Settings, provider: str) -> str:
    """Return the variable for a provider's key, or raise if it takes none."""
    known = variables(settings)
    if provider not in known:  # It is not quoted, since it may be the key in the wrong place.
        raise NotFound(
            "There is no such provider.",
            f"{did_you_mean(provider, known)}`sessiond keys list` names them all.",
        )
    if not (variable := known[provider]):
        raise InvalidParams(
            f"Provider {provider!r} takes no key.",
            f"If its server wants one, name a variable as api_key_env under "
            f"[providers.{provider}], and run `sessiond config reload`.",
        )
    return variable


def with_stored_keys(settings: Settings, keys: Keys) -> list[str]:
    """List the providers that have an address, and a key in the `env` file.

    A key that is only in the environment may be another program's, so it does not count.
    """
    return [
        name
        for name, variable in variables(settings).items()
        if variable
        and keys.source(variable) == "file"
        and (name in settings.providers or PRESETS[name].base_url)
    ]


def describe_all(settings: Settings, keys: Keys) -> Providers:
    in_use = providers_in_use(settings)
    return Providers(
        providers=[
            _described(name, variable, name in in_use, keys)
            for name, variable in variables(settings).items()
        ],
        key_file=str(keys.file),
        warnings=[str(problem) for problem in keys.problems],
    )


def describe(settings: Settings, keys: Keys, provider: str) -> ProviderInfo:
    variable = variables(settings).get(provider)
    return _described(provider, variable, provider in providers_in_use(settings), keys)


def _described(name: str, variable: str | None, in_use: bool, keys: Keys) -> ProviderInfo:
    source, problem = keys.source(variable) if variable else None, None
    if variable and source:
        try:
            keys.require(variable)
        except ProviderError as error:
            problem = error.message
    return ProviderInfo(
        provider=name,
        in_use=in_use,
        needs_key=bool(variable),
        has_key=bool(source) and not problem,
        key_variable=variable and mask_secrets(variable),
        key_source=source,
        problem=problem,
    )
