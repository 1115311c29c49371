"""The doctor's checks of what the settings name: providers, local models and MCP servers."""

import importlib.util
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import anyio

from sessiond.config.decisions import deciders_in_use
from sessiond.config.extras import how_to_get
from sessiond.config.keys import Keys
from sessiond.config.models import may_lack_key, resolve_provider
from sessiond.config.paths import Paths
from sessiond.config.presets import DECISION, LOCAL, LOCAL_EMBEDDERS
from sessiond.config.resolve import agent_names, providers_in_use, resolve_agent
from sessiond.config.settings import McpServer, Settings
from sessiond.core.errors import ConfigError, SessiondError
from sessiond.core.suggestions import did_you_mean
from sessiond.operate.checks import CheckResult, failed
from sessiond.providers import embeddings, probe
from sessiond.providers.local import supervisor

_PATIENCE_S = 10.0


def key_file(keys: Keys) -> Iterator[CheckResult]:
    for problem in keys.problems:
        yield CheckResult("keys", "warning", problem.message, problem.hint)


async def providers(paths: Paths, settings: Settings, keys: Keys) -> list[CheckResult]:
    in_use = providers_in_use(settings)
    found: dict[str, list[CheckResult]] = {name: [] for name in in_use}

    async def check(name: str) -> None:
        try:
            if name == LOCAL:
                found[name] += _local_models(paths, settings, in_use[name])
            else:
                found[name] += await _provider(keys, settings, name, in_use[name])
        except SessiondError as error:
            found[name].append(failed(f"providers.{name}", error))

    async with anyio.create_task_group() as tasks:
        for name in in_use:
            tasks.start_soon(check, name)
    return [finding for findings in found.values() for finding in findings]


async def _provider(keys: Keys, settings: Settings, name: str, ids: list[str]) -> list[CheckResult]:
    check, profile = f"providers.{name}", resolve_provider(settings, name)
    variable = profile.api_key_env
    key = keys.of_provider(name, variable, may_lack_key(settings, name))
    remark = _origin(keys, variable) if variable and key else ""
    if name in settings.providers and not settings.providers[name].list_models:
        return [CheckResult(check, "ok", f"Not contacted, because list_models is false.{remark}")]
    listed = await probe.model_ids(profile, key, _PATIENCE_S)
    if not listed:
        said = f"It answers, but lists no models.{remark}"
        hint = (
            "Check that base_url ends as the server wants, often in /v1, and that it has a model."
        )
        return [CheckResult(check, "warning", said, hint)]
    found = [CheckResult(check, "ok", f"It answers.{remark}")]
    # Ollama adds a tag to its ids, and Gemini a folder. A server with one model takes any name.
    known = {each.removesuffix(":latest").removeprefix("models/") for each in listed} | {*listed}
    for model in ids:
        if len(listed) > 1 and not {model, model.rpartition(":")[0]} & known:
            meant = did_you_mean(model, listed) or "`sessiond models` shows those that it lists. "
            hint = f"{meant}An alias may work all the same."
            found.append(CheckResult(check, "warning", f"It does not list {model!r}.", hint))
    return found


def deciders(keys: Keys, settings: Settings) -> Iterator[CheckResult]:
    """Check the decision models that have an address of their own.

    They have no free call, so only their keys are checked.
    """
    for decider in deciders_in_use(settings):
        if decider.model and decider.model.provider == DECISION:
            variable = decider.model.profile.api_key_env
            remark = _origin(keys, variable) if variable else ""
            said = f"{decider.name} was not contacted; `sessiond decide` tries it.{remark}"
            yield CheckResult("decisions", "ok", said)


def _origin(keys: Keys, variable: str) -> str:
    """Say where a key is from, or raise if it cannot be used."""
    keys.require(variable)
    place = keys.file if keys.source(variable) == "file" else "this shell's environment"
    return f" {variable} is from {place}."


def _local_models(paths: Paths, settings: Settings, ids: list[str]) -> Iterator[CheckResult]:
    supervisor.check_installed()
    from sessiond.providers.local.fetch import is_on_disk

    for model in ids:
        yield _downloaded(f"providers.{LOCAL}", model, is_on_disk(model, paths.models), settings)


def embedder(settings: Settings) -> Iterator[CheckResult]:
    used = {resolve_agent(settings, name).memory.embedder for name in agent_names(settings)}
    for name in filter(used.__contains__, LOCAL_EMBEDDERS):
        with suppress(ConfigError):  # The check of the config has named the missing extra.
            embeddings.check_installed(name)
            from sessiond.providers.local.embedder import SOURCES
            from sessiond.providers.local.hub import are_downloaded

            source = SOURCES[name]
            is_here = are_downloaded(source.repository, source.files)
            yield _downloaded("embedder", source.repository, is_here, settings)


def _downloaded(check: str, model: str, is_here: bool, settings: Settings) -> CheckResult:
    if is_here:
        return CheckResult(check, "ok", f"{model} is on this machine.")
    if not settings.offline:
        return CheckResult(check, "ok", f"{model} will be downloaded when it is first used.")
    said = f"{model} is not on this machine, and downloads are forbidden."
    hint = "Use it once without SESSIOND_OFFLINE or `offline`, or name another model."
    return CheckResult(check, "error", said, hint)


def mcp_servers(keys: Keys, settings: Settings) -> Iterator[CheckResult]:
    """Check each MCP server's settings.

    A server is not started or contacted: that may download or do anything.
    """
    if settings.mcp_servers and not importlib.util.find_spec("mcp"):
        hint = f"{how_to_get('mcp')}."
        yield CheckResult("mcp_servers", "error", "MCP servers need the `mcp` extra.", hint)
    for name, server in settings.mcp_servers.items():
        check = f"mcp_servers.{name}"
        try:
            if server.command:
                yield from _command(check, keys, server, server.command)
            else:
                remark = _origin(keys, server.api_key_env) if server.api_key_env else ""
                yield CheckResult(check, "ok", f"It has a URL, which was not contacted.{remark}")
        except SessiondError as error:
            yield failed(check, error)


def _command(check: str, keys: Keys, server: McpServer, command: str) -> Iterator[CheckResult]:
    folder = Path(os.path.expanduser(server.cwd or "~"))  # noqa: PTH111  Path may raise.
    if not folder.is_dir():
        raise ConfigError(f"Its cwd, {folder}, is not a folder.", "Make it, or change `cwd`.")
    wanted = str(folder / os.path.expanduser(command)) if "/" in command else command  # noqa: PTH111
    program = shutil.which(wanted, path=server.env.get("PATH"))
    if program is None and " " in command:
        raise ConfigError(
            "Its command is not a program, and holds a space.",
            "Put only the program in `command`, and the rest in `args`.",
        )
    if program is None:
        raise ConfigError(
            f"There is no program {wanted!r}.", "Install it, or give its full path as `command`."
        )
    yield CheckResult(check, "ok", f"Its command is {program}.")
    for variable in server.pass_env:
        if keys.get(variable) is None:
            hint = f"Put it in {keys.file}, and run `sessiond config reload`."
            yield CheckResult(check, "warning", f"{variable}, in its pass_env, is not set.", hint)
