"""Works out a model's profile: its format's defaults, its preset, then what the user chose."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TypeVar
from urllib.parse import urlsplit

from sessiond.config.presets import BY_API, DECISION, LATER_PRESETS, LOCAL, PRESETS
from sessiond.config.settings import ModelSettings, ProviderSettings, Section, Settings
from sessiond.core.errors import InvalidParams
from sessiond.core.suggestions import suggestion

_S = TypeVar("_S", bound=Section)

_OURS_TO_SET = ("model", "messages", "system", "tools", "stream")
_OURS_IN_RESPONSES = ("input", "instructions", "store", "previous_response_id", "conversation")
API_PATHS = {"openai": "chat/completions", "anthropic": "messages", "responses": "responses"}
"""Where each format's calls go, under a base URL."""


@dataclass(frozen=True)
class Model:
    """A resolved model: its provider, its id there, and the profile that applies to it."""

    provider: str
    id: str
    profile: ProviderSettings
    configured: frozenset[str] = frozenset()
    """The profile's keys that the user set. Nothing that a server says overrides them."""
    may_lack_key: bool = False

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.id}"

    @property
    def context_window(self) -> int:
        """The context window as far as the profile knows it, or else a guess."""
        return self.profile.context_window or self.profile.default_context_window


def resolve_model(settings: Settings, name: str) -> Model:
    provider, _, model_id = name.partition("/")
    if not model_id:
        raise InvalidParams(
            f"{name!r} is not a model name.",
            "Write the provider, a slash and the provider's own id, as in ollama/llama3.2.",
        )
    if provider == DECISION:  # It is never sent the thread, so no window limits it.
        return Model(provider, model_id, ProviderSettings(context_window=2**30))
    profile = resolve_provider(settings, provider, model_id)
    own = _tables(settings.providers.get(provider) or ProviderSettings(), model_id)
    configured = frozenset(key for table in own for key in table.model_fields_set)
    return Model(provider, model_id, profile, configured, may_lack_key(settings, provider))


def resolve_provider(settings: Settings, name: str, model_id: str = "") -> ProviderSettings:
    """Build a profile by layering the format's defaults, the preset and the user's table."""
    known = PRESETS | settings.providers
    if name not in known:
        raise InvalidParams(
            f"There is no provider {name!r}.",
            f"{suggestion(name, known, 'providers')}Or add [providers.{name}] to the config file.",
        )
    own = settings.providers.get(name) or ProviderSettings()
    if own.preset and own.preset not in PRESETS:
        hint = suggestion(own.preset, PRESETS, "presets").rstrip()
        raise InvalidParams(f"There is no preset {own.preset!r}.", hint)
    preset = PRESETS.get(own.preset or name) or ProviderSettings()
    if name == "azure" and not own.preset and (own.api_key_env or own.headers):
        # The table says how to sign in, so it was written to work with no preset under it.
        preset = ProviderSettings(api_key_env=preset.api_key_env, catalogue_id=preset.catalogue_id)
    api = _api(preset, own)
    profile = BY_API[api]
    for table in (*_tables(preset, model_id), *_tables(own, model_id)):
        profile = layered(profile, table)
    profile = profile.model_copy(update={"api": api})
    if name != LOCAL and not is_http_url(profile.base_url):
        raise InvalidParams(
            f"Provider {name!r} has no usable base_url.",
            f'Give one under [providers.{name}], such as "{_example_url(preset)}".',
        )
    ours = _OURS_TO_SET + _OURS_IN_RESPONSES if api == "responses" else _OURS_TO_SET
    if taken := [key for key in ours if key in profile.extra_body]:
        raise InvalidParams(f"extra_body sets `{taken[0]}`, which sessiond writes.", "Remove it.")
    return profile


def over_preset(settings: Settings, name: str) -> ProviderSettings:
    """Lay a provider's table over its preset. Nothing is checked, so it may lack an address."""
    own = settings.providers.get(name) or ProviderSettings()
    return layered(PRESETS.get(own.preset or name) or own, own)


def may_lack_key(settings: Settings, name: str) -> bool:
    """Whether a table of a later preset's name may be for a server that is called with no key."""
    own = settings.providers.get(name)
    if name not in LATER_PRESETS or not own or own.preset or own.api_key_env:
        return False
    usual = PRESETS[name].base_url
    return bool(own.headers or (usual and own.base_url.rstrip("/") not in ("", usual)))


def _tables(provider: ProviderSettings, model_id: str) -> list[ModelSettings]:
    """List a provider's table, then those of its models that apply, the most specific last."""
    return [provider, *(provider.models[each] for each in matching(provider.models, model_id))]


def _api(preset: ProviderSettings, own: ProviderSettings) -> str:
    """Choose a provider's format: the one named, or implied by its address, or its preset's."""
    if "api" in own.model_fields_set:
        return own.api
    path = urlsplit(own.base_url).path.rstrip("/") if is_http_url(own.base_url) else ""
    for api, ending in API_PATHS.items():
        if path.endswith(f"/{ending}"):
            return api
    if preset.api == "responses":
        # Such a table was written for chat completions, which is all that its server may speak.
        is_elsewhere = preset.base_url and own.base_url.rstrip("/") not in ("", preset.base_url)
        has_extras = any(table.extra_body for table in (own, *own.models.values()))
        if is_elsewhere or has_extras or "/deployments/" in path:
            return "openai"
    return preset.api


def _example_url(preset: ProviderSettings) -> str:
    if preset is PRESETS["azure"]:
        return "https://NAME.openai.azure.com/openai/v1"
    return "http://127.0.0.1:8080/v1"


def matching(patterns: Iterable[str], name: str) -> list[str]:
    """Return the patterns that match a name, the most specific last. Only `*` is special."""
    found = (p for p in patterns if fnmatchcase(name, p.replace("[", "[[]").replace("?", "[?]")))
    return sorted(found, key=lambda pattern: ("*" not in pattern, len(pattern.replace("*", ""))))


def layered(base: _S, over: Section) -> _S:
    """Return `base` with every key that was set explicitly in `over`. Tables are merged."""
    chosen = {key: getattr(over, key) for key in over.model_fields_set}
    tables = {k: getattr(base, k) | v for k, v in chosen.items() if isinstance(v, dict) and v}
    return base.model_copy(update=chosen | tables)


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
