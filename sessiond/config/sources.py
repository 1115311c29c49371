"""Lists the settings that are in force, each with where it came from, and with secrets masked."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from sessiond.config.load import load_settings, read_environment, read_file
from sessiond.config.models import resolve_provider
from sessiond.config.resolve import agent_names, providers_in_use, resolve_agent
from sessiond.config.settings import ProviderSettings, Settings
from sessiond.core.secrets import MASK, mask_secrets

Key = tuple[str, ...]
SettingSource = Literal["environment", "file", "preset", "default"]

_OVERRIDABLE = ("context", "memory", "tools", "delegation", "spending")
_SECRET_TABLES = ("headers", "env", "memory_backend_options")
_SECRET_NAME = r"[\w-]*(?:key|token|secret|passw(?:or)?d|auth(?:orization)?|credentials?|header)"
_SECRET_FLAG = re.compile(rf"--?{_SECRET_NAME}|-H", re.IGNORECASE)
_SECRET_PAIR = re.compile(rf"\A({_SECRET_NAME}[=:]).+", re.IGNORECASE | re.DOTALL)
_IN_A_URL = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=\?)\S+")


class Setting(NamedTuple):
    """One setting that is in force, with its dotted key and where its value came from."""

    key: str
    value: Any
    source: SettingSource


def list_settings(file: Path) -> list[Setting]:
    settings = load_settings(file)
    layers: dict[SettingSource, set[Key]] = {
        "environment": {key for key, _ in _leaves(read_environment())},
        "file": {key for key, _ in _leaves(read_file(file))},
    }
    found = []
    for key, value, otherwise in _in_force(settings, layers["environment"] | layers["file"]):
        source = next((name for name, keys in layers.items() if key in keys), otherwise)
        found.append(Setting(_dotted(key), _masked(key, value), source))
    return found


def _in_force(settings: Settings, chosen: set[Key]) -> Iterator[tuple[Key, Any, SettingSource]]:
    """Yield each setting, with the source that it has if the user did not choose it."""
    for section, table in settings:
        if section == "providers":
            for name in providers_in_use(settings):
                yield from _of_provider(settings, name)
        elif section == "agents":
            for name in agent_names(settings):
                yield from _of_agent(settings, name, chosen)
        else:
            yield from ((key, value, "default") for key, value in _leaves(table, (section,)))


def _of_provider(settings: Settings, name: str) -> Iterator[tuple[Key, Any, SettingSource]]:
    profile, at = resolve_provider(settings, name), ("providers", name)
    plain = dict(_leaves(ProviderSettings(), at))
    models = {
        model: table.model_dump(exclude_unset=True) for model, table in profile.models.items()
    }
    for key, value in _leaves({**dict(profile), "models": models}, at):
        yield key, value, "default" if key in plain and plain[key] == value else "preset"


def _of_agent(
    settings: Settings, name: str, chosen: set[Key]
) -> Iterator[tuple[Key, Any, SettingSource]]:
    """Yield an agent's settings.

    Of the sections that it can override, only what differs from the top level or was chosen is
    given.
    """
    agent, at = resolve_agent(settings, name), ("agents", name)
    own = {key: value for key, value in agent.own if key not in _OVERRIDABLE}
    for key, value in _leaves(own | {"model": agent.model.name}, at):
        yield key, value, "default"
    for section in _OVERRIDABLE:
        inherited = dict(_leaves(getattr(settings, section), (*at, section)))
        for key, value in _leaves(getattr(agent, section), (*at, section)):
            if key in chosen or value != inherited.get(key):
                yield key, value, "preset"


def _leaves(value: Any, at: Key = ()) -> Iterator[tuple[Key, Any]]:
    if isinstance(value, BaseModel) or (isinstance(value, dict) and value):
        for name, inner in dict(value).items():
            yield from _leaves(inner, (*at, name))
    else:
        yield at, value


def _dotted(key: Key) -> str:
    quoted = (p if re.fullmatch(r"[\w-]+", p) else json.dumps(p, ensure_ascii=False) for p in key)
    return ".".join(quoted)


def _masked(key: Key, value: Any) -> Any:
    """Mask whatever may be a secret in a setting's value."""
    if key[0] in ("providers", "mcp_servers", "daemon"):
        inside = key[1:] if key[0] == "daemon" else key[2:]
        if len(inside) > 1 and inside[0] in _SECRET_TABLES:
            return MASK
    if isinstance(value, list):
        flags = [isinstance(item, str) and _SECRET_FLAG.fullmatch(item) for item in value]
        pairs = zip([None, *flags], value, strict=False)
        return [MASK if after_flag else _masked(key, item) for after_flag, item in pairs]
    if isinstance(value, dict):
        return {name: _masked((*key, name), inner) for name, inner in value.items()}
    if not isinstance(value, str):
        return value
    if "extra_body" in key and re.fullmatch(_SECRET_NAME, key[-1], re.IGNORECASE):
        return MASK
    value = _IN_A_URL.sub(MASK, value) if "://" in value and key[0] != "agents" else value
    return mask_secrets(_SECRET_PAIR.sub(rf"\1{MASK}", value) if key[-1] == "args" else value)
