"""Checks the settings as a starting daemon would, plug-ins included."""

from pathlib import Path

from sessiond.config.load import load_settings
from sessiond.config.plugin_loading import find_plugin
from sessiond.config.settings import Settings
from sessiond.core.errors import ConfigError
from sessiond.runtime.config import Agents


def checked_settings(file: Path) -> Settings:
    settings = load_settings(file)
    try:
        agents = Agents(settings, {})
        for name in agents.names():
            agents.check(name)
        if backend := settings.daemon.memory_backend:  # Not built: that may open its engine.
            find_plugin("daemon.memory_backend", "sessiond.memory_backends", backend)
    except ConfigError as error:
        raise ConfigError(f"{file}: {error.message}", error.hint) from None
    return settings
