"""Works out a model's profile: its format's defaults, its preset, then what the user chose."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TypeVar
from urllib.parse import urlsplit

from sessiond.config.presets import BY_API, DECISION, LOCAL, PRESETS
from sessiond.config.settings import ProviderSettings, Section, Settings
from sessiond.core.errors import InvalidParams

_S = TypeVar("_S", bound=Section)

_OURS_TO_SET = ("model", "messages", "system", "tools", "stream")


@dataclass(frozen=True)
class Model:
    """A resolved model: its provider, its id there, and the profile that applies to it."""

    provider: str
    id: str
    profile: ProviderSettings

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.id}"

    @property
    def context_window(self) -> int:
        """The context window as far as the settings know it. The server may know better."""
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
    return Model(provider, model_id, resolve_provider(settings, provider, model_id))


def resolve_provider(settings: Settings, name: str, model_id: str = "") -> ProviderSettings:
    """Build a profile by layering the format's defaults, the preset and the user's table."""
    known = PRESETS | settings.providers
    if name not in known:
        raise InvalidParams(
            f"There is no provider {name!r}.",
            f"Did you mean {nearest(name, known)!r}? Or add [providers.{name}] to the config file.",
        )
    own = settings.providers.get(name) or ProviderSettings()
    if own.preset and own.preset not in PRESETS:
        meant = nearest(own.preset, PRESETS)
        raise InvalidParams(f"There is no preset {own.preset!r}.", f"Did you mean {meant!r}?")
    preset = PRESETS.get(own.preset or name) or ProviderSettings()
    profile = BY_API[layered(preset, own).api]
    for table in (preset, own):
        profile = layered(profile, table)
        for pattern in matching(table.models, model_id):
            profile = layered(profile, table.models[pattern])
    if name != LOCAL and not is_http_url(profile.base_url):
        raise InvalidParams(
            f"Provider {name!r} has no usable base_url.",
            'Give one such as "http://127.0.0.1:8080/v1".',
        )
    if taken := [key for key in _OURS_TO_SET if key in profile.extra_body]:
        raise InvalidParams(f"extra_body sets `{taken[0]}`, which sessiond writes.", "Remove it.")
    return profile


def matching(patterns: Iterable[str], name: str) -> list[str]:
    """Return the patterns that match a name, the most specific last. Only `*` is special."""
    found = (p for p in patterns if fnmatchcase(name, p.replace("[", "[[]").replace("?", "[?]")))
    return sorted(found, key=lambda pattern: ("*" not in pattern, len(pattern.replace("*", ""))))


def layered(base: _S, over: Section) -> _S:
    """Return `base` with every key that was set explicitly in `over`. Tables are merged."""
    chosen = {key: getattr(over, key) for key in over.model_fields_set}
    tables = {k: getattr(base, k) | v for k, v in chosen.items() if isinstance(v, dict) and v}
    return base.model_copy(update=chosen | tables)


def nearest(word: str, names: Iterable[str]) -> str:
    return next(iter(difflib.get_close_matches(word[:100], list(names), n=1, cutoff=0)), "")


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
