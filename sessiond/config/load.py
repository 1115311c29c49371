"""Reads settings from flags, the environment and the file, and explains what is wrong in them."""

import os
import re
import tomllib
import typing
import unicodedata
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from sessiond.config import database_url
from sessiond.config.browsing import resolve_writer
from sessiond.config.decisions import check_decisions
from sessiond.config.models import is_http_url, resolve_provider
from sessiond.config.resolve import agent_names, check_agent
from sessiond.config.settings import AgentSettings, Settings
from sessiond.core.errors import ConfigError, InvalidParams, SessiondError
from sessiond.core.suggestions import did_you_mean, suggestion
from sessiond.core.text import decoded

_PREFIX = "SESSIOND_"


class _Environment(BaseSettings, Settings):
    """The settings as read from the SESSIOND_ environment variables."""

    model_config = SettingsConfigDict(
        env_prefix=_PREFIX, env_nested_delimiter="__", env_ignore_empty=True, frozen=True
    )


def load_settings(file: Path, flags: dict[str, Any] | None = None) -> Settings:
    """Load and check the settings. Flags override the environment, which overrides the file."""
    return settings_from(read_file(file), file, flags)


def settings_from(
    chosen: dict[str, Any], file: Path, flags: dict[str, Any] | None = None
) -> Settings:
    """Build and check the settings that would apply if `file` held these tables."""
    check_types(chosen, file)
    for layer in (read_environment(), flags or {}):
        chosen = merged(chosen, layer)
    return checked(chosen, file)


def check_types(chosen: dict[str, Any], source: Path | str) -> None:
    """Refuse an unknown key or a bad value in tables that came from `source`."""
    try:
        Settings.model_validate(chosen, strict=True)
    except ValidationError as error:
        key, problem, hint = _explain(error)
        raise ConfigError(f"{source}: {'.'.join(key)} {problem}.", hint) from None


def checked(chosen: dict[str, Any], source: Path | str) -> Settings:
    """Build settings from these tables alone, and check what they refer to."""
    settings = Settings.model_validate(chosen)
    _check_references(settings, source)
    return settings


def read_agent(definition: dict[str, Any]) -> AgentSettings:
    """Validate an app's definition of an agent, which has the keys of an [agents.NAME] table."""
    try:
        return AgentSettings.model_validate(definition, strict=True)
    except ValidationError as error:
        key, problem, hint = _explain(error, AgentSettings)
        raise InvalidParams(f"definition.{'.'.join(key)} {problem}.", hint) from None


def read_file(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text := decoded(file.read_bytes()))
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}.", "Make it a readable file.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8 text.", "Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(
            f"{file} is not valid TOML: {error}.",
            _invisible(text, error)
            or 'Mend that line. Text goes in straight quotes, as in model = "ollama/llama3.2".',
        ) from None


def _invisible(text: str, error: tomllib.TOMLDecodeError) -> str | None:
    """Names a character that was pasted in and cannot be seen, if the error is at one."""
    if at := re.search(r"line (\d+), column (\d+)", str(error)):
        found = text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 :][:1]
        if not found.isascii() and not found.isprintable():
            name = unicodedata.name(found, "control character").lower()
            return f"There is an invisible {name} there; delete it, or type a plain space."
    return None


def read_environment() -> dict[str, Any]:
    for variable in os.environ:
        section, nested, _ = variable.removeprefix(_PREFIX).lower().partition("__")
        if variable.startswith(_PREFIX) and nested and section not in Settings.model_fields:
            meant = did_you_mean(
                section, Settings.model_fields, lambda s: f"{_PREFIX}{s.upper()}__…"
            )
            raise ConfigError(f"{variable} is not a setting.", meant.rstrip() or "Unset it.")
    try:
        return _Environment().model_dump(exclude_unset=True)
    except ValidationError as error:
        key, problem, hint = _explain(error)
        raise ConfigError(f"{_PREFIX}{'__'.join(key).upper()} {problem}.", hint) from None
    except SettingsError as error:
        raise ConfigError(
            f"A {_PREFIX} variable cannot be read: {error}.",
            f"Set one key at a time, as in {_PREFIX}CONTEXT__IDLE_AFTER_S=60.",
        ) from None


def merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Lay one set of nested tables over another."""
    found = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        found[key] = merged(base[key], value) if both_tables else value
    return found


def _explain(
    error: ValidationError, root: type[BaseModel] = Settings
) -> tuple[list[str], str, str]:
    """The key at fault, what is wrong with it, and what to do."""
    errors = error.errors()
    first = next((e for e in errors if e["type"] == "extra_forbidden"), errors[0])
    key, siblings = _follow([str(part) for part in first["loc"]], root)
    if first["type"] == "extra_forbidden":
        return key, "is not a setting", _suggest(key[-1], siblings)
    hint = f"{first['msg']}."
    if first["type"] == "literal_error" and isinstance(first["input"], str):
        allowed = first["ctx"]["expected"].split("'")[1::2]
        hint = did_you_mean(first["input"], allowed) + hint
    return key, "has a bad value", hint


def _follow(location: list[str], root: type[BaseModel]) -> tuple[list[str], list[str]]:
    """The keys along an error's location, and the names that are valid at its last step."""
    key: list[str] = []
    siblings: list[str] = []
    kind: Any = root
    for part in location:
        if typing.get_origin(kind) is dict:
            kind = typing.get_args(kind)[1]
        elif isinstance(kind, type) and issubclass(kind, BaseModel):
            siblings = list(kind.model_fields)
            kind = kind.model_fields[part].annotation if part in siblings else None
        else:  # pydantic names the member of a union that it tried.
            members = {getattr(member, "__name__", ""): member for member in typing.get_args(kind)}
            kind = members.get(part)
            continue
        key.append(part)
    return key, siblings


def _suggest(word: str, siblings: list[str]) -> str:
    for section in (
        "context",
        "memory",
        "tools",
        "delegation",
        "spending",
        "daemon",
        "limits",
        "database",
    ):
        if word in type(getattr(Settings(), section)).model_fields:
            overridable = section in AgentSettings.model_fields and word != "max_per_day"
            per_agent = f" or [agents.NAME.{section}]" if overridable else ""
            return f"It belongs under [{section}]{per_agent}."
    return suggestion(word, siblings, "keys there").rstrip() or "Remove it."


def _check_references(settings: Settings, file: Path | str) -> None:
    """Check what types cannot: URLs, and the providers, servers and agents that are named."""
    if settings.database.url is not None and not database_url.is_valid(settings.database.url):
        raise ConfigError("database.url is not a PostgreSQL URL.", database_url.HINT)
    if settings.tracing.endpoint and not is_http_url(settings.tracing.endpoint):
        raise ConfigError(
            f"{file}: tracing.endpoint is not an http(s) URL.",
            'Give the collector\'s OTLP address, such as "http://127.0.0.1:4318".',
        )
    try:
        check_decisions(settings)
    except SessiondError as error:
        raise ConfigError(f"{file}: decisions: {error.message}", error.hint) from None
    try:
        if settings.browser.writer:
            resolve_writer(settings)
    except SessiondError as error:
        raise ConfigError(f"{file}: browser.writer: {error.message}", error.hint) from None
    for table, names, resolve in (
        ("providers", list(settings.providers), resolve_provider),
        ("mcp_servers", list(settings.mcp_servers), _check_server),
        ("agents", agent_names(settings), check_agent),
    ):
        for name in names:
            try:
                resolve(settings, name)
            except SessiondError as error:
                raise ConfigError(f"{file}: {table}.{name}: {error.message}", error.hint) from None


def _check_server(settings: Settings, name: str) -> None:
    server = settings.mcp_servers[name]
    if bool(server.command) == bool(server.url) or (server.url and not is_http_url(server.url)):
        raise InvalidParams(
            "It needs either a `command` or an http(s) `url`.", "Give one of the two."
        )
