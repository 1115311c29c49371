"""Finds a plug-in that a setting names."""

import pkgutil
from importlib.metadata import entry_points
from typing import Any

from sessiond.core.errors import ConfigError
from sessiond.platform import frozen


def load_plugin(setting: str, group: str, name: str, /, **options: Any) -> Any:
    factory = find_plugin(setting, group, name)
    try:
        return factory(**options)
    except Exception as error:
        raise _unloadable(setting, group, name, error) from None


def find_plugin(setting: str, group: str, name: str) -> Any:
    """Import a plug-in's factory, given an entry point of `group` or `module:factory`."""
    try:
        return pkgutil.resolve_name(_installed(group).get(name, name))
    except Exception as error:
        raise _unloadable(setting, group, name, error) from None


def _installed(group: str) -> dict[str, str]:
    return {point.name: point.value for point in entry_points(group=group)}


def _unloadable(setting: str, group: str, name: str, error: Exception) -> ConfigError:
    where = ""
    if frozen.is_bundle():
        where = " A bundle has those that it was built with, and those in its `plugins` folder."
    elif frozen.is_frozen():
        where = " A frozen app has only the modules that it was built with."
    return ConfigError(
        f"{setting} {name!r} cannot be loaded: {error!r}.",
        f"Name an entry point of {group} (installed: {', '.join(_installed(group)) or 'none'}), "
        f"or write module:factory.{where}",
    )
