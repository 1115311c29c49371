"""The result of a doctor's check, and the check of the settings that other commands run too."""

from pathlib import Path
from typing import Literal, NamedTuple

from sessiond.config.extras import require_a2a, require_http
from sessiond.config.load import load_settings
from sessiond.config.plugin_loading import find_plugin
from sessiond.config.settings import Settings
from sessiond.core.errors import ConfigError, SessiondError
from sessiond.runtime.config import AgentResolver
from sessiond.tracing import choice


class CheckResult(NamedTuple):
    """What one of the doctor's checks found."""

    check: str
    status: Literal["ok", "warning", "error"]
    message: str
    hint: str | None = None
    """How to mend it."""


def failed(check: str, error: SessiondError) -> CheckResult:
    return CheckResult(check, "error", error.message, error.hint)


def checked_settings(file: Path) -> Settings:
    """Load the settings and check them as a starting daemon would, plug-ins included."""
    settings = load_settings(file)
    try:
        agents = AgentResolver(settings, {})
        for name in agents.names():
            agents.check(name)
        if backend := settings.daemon.memory_backend:  # Not built: that may open its engine.
            find_plugin("daemon.memory_backend", "sessiond.memory_backends", backend)
        if settings.http.listen:
            if settings.http.a2a:
                require_a2a()
            require_http()
        if settings.tracing.is_asked_for:
            choice.check(settings.tracing)
    except ConfigError as error:
        raise ConfigError(f"{file}: {error.message}", error.hint) from None
    return settings
