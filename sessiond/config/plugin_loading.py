"""Finds a plug-in that a setting names."""

import pkgutil
from importlib.metadata import entry_points
from typing import Any

from sessiond.core.errors import ConfigError


def load_plugin(setting: str, group: str, name: str, /, **options: Any) -> Any:
    installed = {point.name: point.value for point in entry_points(group=group)}
    try:
        return pkgutil.resolve_name(installed.get(name, name))(**options)
    except Exception as error:
        raise ConfigError(
            f"{setting} {name!r} cannot be loaded: {error!r}.",
            f"Name an entry point of {group} (installed: {', '.join(installed) or 'none'}), "
            "or write module:factory.",
        ) from None
