"""Runs every check of an installation. None of them changes anything, or calls a model."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import anyio

from sessiond.config.keys import Keys
from sessiond.config.load import load_settings
from sessiond.config.paths import Paths
from sessiond.config.settings import Settings
from sessiond.core.errors import ConfigError, SessiondError
from sessiond.core.secrets import mask_secrets
from sessiond.operate import http_checks, machine_checks, model_checks
from sessiond.operate.checks import CheckResult, checked_settings, failed
from sessiond.tracing import choice


def examine(paths: Paths) -> Iterator[CheckResult]:
    settings: Settings | None = None
    try:
        settings = load_settings(paths.config)  # A missing plug-in need not stop the other checks.
        checked_settings(paths.config)
    except SessiondError as error:
        yield failed("config", error)
    else:
        state = "is valid" if paths.config.exists() else "does not exist, so the defaults apply"
        yield CheckResult("config", "ok", f"{paths.config} {state}.")

    keys = Keys.read(paths.keys)
    checks: dict[str, Callable[[], Iterable[CheckResult]]] = {
        "socket": partial(anyio.run, machine_checks.socket, paths, settings),
        "permissions": partial(machine_checks.permissions, paths),
        "database": partial(machine_checks.database, paths),
        "disk": partial(machine_checks.disk, paths),
        "tokenizer": partial(machine_checks.tokenizer, paths, settings),
        "keys": partial(model_checks.key_file, keys),
    }
    if settings:
        if settings.database.url:
            checks["database"] = partial(
                anyio.run, machine_checks.database_server, settings.database
            )
        checks["http"] = partial(http_checks.listener, paths, settings.http)
        checks["providers"] = partial(anyio.run, model_checks.providers, paths, settings, keys)
        checks["decisions"] = partial(model_checks.deciders, keys, settings)
        checks["embedder"] = partial(model_checks.embedder, settings)
        checks["tracing"] = partial(_tracing, settings)
        checks["mcp"] = partial(model_checks.mcp_servers, keys, settings)
    for name, check in checks.items():
        for found in _guarded(name, check):
            yield found._replace(
                message=mask_secrets(found.message), hint=found.hint and mask_secrets(found.hint)
            )
    if not settings:
        said = "Providers and MCP servers were not checked."
        yield CheckResult("providers", "warning", said, "Mend the config, and run this again.")


def _tracing(settings: Settings) -> Iterator[CheckResult]:
    try:
        if destination := choice.check(settings.tracing):
            yield CheckResult("tracing", "ok", f"Spans go to the {destination} exporter.")
    except ConfigError as error:
        if not settings.tracing.is_asked_for:  # Otherwise the check of the config has said it.
            yield CheckResult("tracing", "warning", error.message, error.hint)


def _guarded(name: str, check: Callable[[], Iterable[CheckResult]]) -> Iterator[CheckResult]:
    try:
        yield from check()
    except SessiondError as error:
        yield failed(name, error)
    except OSError as error:
        said = f"Cannot examine {error.filename}: {error.strerror}."
        yield CheckResult(name, "error", said, "Check that it and its folder are yours.")
