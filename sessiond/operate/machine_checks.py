"""The doctor's checks of this machine: socket, permissions, database, disk and tokenizer."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import anyio

from sessiond.client.aio import AsyncClient
from sessiond.config.database_url import printable
from sessiond.config.paths import Paths
from sessiond.config.resolve import resolve_agent
from sessiond.config.settings import DatabaseSettings, Settings
from sessiond.core.errors import Unavailable
from sessiond.core.version import __version__, is_older
from sessiond.operate.checks import CheckResult
from sessiond.platform import files as access
from sessiond.platform.sockets import is_socket
from sessiond.platform.terminal import join_words
from sessiond.prompt import tokens
from sessiond.store import schema
from sessiond.store.sqlite import file_lock, files, integrity
from sessiond.store.sqlite.file_watch import RESCUED

_PATIENCE_S = 10.0
_FULL_BYTES, _LOW_BYTES = 20 * 10**6, 500 * 10**6
_RESTART = "Run `sessiond restart`."


async def socket(paths: Paths, settings: Settings | None) -> list[CheckResult]:
    """Check the socket, and the daemon behind it.

    It connects only if a daemon runs, since under systemd a connection would start one.
    """
    if (holder := file_lock.owner(paths)) is None:
        return [_unused_socket(paths.socket)]
    if holder != file_lock.DAEMON:
        said = f"No daemon can start while `sessiond {holder}` runs."
        return [CheckResult("socket", "warning", said, "Let it end.")]
    try:
        with anyio.fail_after(_PATIENCE_S):
            async with AsyncClient(paths.socket) as host:
                status = await host.status()
    except (Unavailable, TimeoutError):
        said = f"A daemon has the database, but does not answer on {paths.socket}."
        hint = "Set SESSIOND_SOCKET to the socket that it was given, or end it and start it again."
        return [CheckResult("socket", "error", said, hint)]

    found = [
        CheckResult("socket", "ok", f"The daemon (pid {status.pid}) answers on {paths.socket}.")
    ]
    if problem := status.problem:
        found.append(CheckResult("database", "error", problem.message, problem.hint))
    if status.version != __version__:
        said = f"The daemon is version {status.version}, and this command is {__version__}."
        hint = _RESTART if is_older(status.version, __version__) else "Upgrade this installation."
        found.append(CheckResult("socket", "warning", said, hint))
    if (
        settings
        and (model := resolve_agent(settings, "default").model.name) != status.default_model
    ):
        said = f"The daemon's default model is {status.default_model}; the settings say {model}."
        hint = "Run `sessiond config reload`, unless you started it with other settings."
        found.append(CheckResult("socket", "warning", said, hint))
    return found


def _unused_socket(path: Path) -> CheckResult:
    if path.exists() and not is_socket(path):
        said = f"{path} exists and is not a socket."
        return CheckResult(
            "socket", "error", said, "Move it away, or choose another SESSIOND_SOCKET."
        )
    if not _is_writable(folder := _nearest_existing(path.parent)):
        said = f"No socket can be made in {folder}."
        return CheckResult("socket", "error", said, "Choose another SESSIOND_SOCKET.")
    return CheckResult("socket", "ok", f"No daemon is running. One would listen on {path}.")


def permissions(paths: Paths) -> Iterator[CheckResult]:
    if not _is_writable(folder := _nearest_existing(paths.data)):
        said = f"{folder} is not a folder that you can write in."
        yield CheckResult("permissions", "error", said, "Set SESSIOND_HOME to a folder of yours.")
        return
    wal = Path(f"{paths.database}-wal")
    private = [paths.data, paths.database, wal, paths.log, paths.socket, paths.config, paths.keys]
    private += [paths.backups, *sorted(paths.backups.glob("*.db"))]
    found = [finding for path in private if path.exists() and (finding := _exposed(path))]
    yield from found or [CheckResult("permissions", "ok", "Only you can read sessiond's files.")]


def _exposed(path: Path) -> CheckResult | None:
    if access.is_shared_folder(path):
        return None  # A shared folder, such as /tmp. The files in it are checked.
    if not access.is_own(path):
        said = f"{path} belongs to another user."
        return CheckResult("permissions", "warning", said, f"Run `{access.command_to_own(path)}`.")
    if how := access.exposure(path):
        hint = f"Run `{access.command_to_make_private(path)}`."
        return CheckResult(
            "permissions", "warning", f"{path} is open to other users ({how}).", hint
        )
    return None


async def database_server(settings: DatabaseSettings) -> list[CheckResult]:
    from sessiond.store.postgres.integrity import examine

    name, found = printable(settings.url or ""), (await examine(settings, thorough=False)).schema
    if found in (None, schema.LATEST):
        state = f"has the current schema ({found})" if found else "is empty, ready for a daemon"
        return [CheckResult("database", "ok", f"{name} answers, and {state}.")]
    said = f"{name} has schema {found}, which the next start will upgrade."
    return [
        CheckResult("database", "warning", said, "Stop every daemon, and back it up with pg_dump.")
    ]


def database(paths: Paths) -> Iterator[CheckResult]:
    path = paths.database
    for copy in sorted(paths.backups.glob(f"{RESCUED}-*.db")):
        said = f"A daemon whose database was deleted, moved or replaced saved its data as {copy}."
        hint = f"Run `sessiond db restore {join_words([str(copy)])}`, or move or delete that file."
        yield CheckResult("database", "warning", said, hint)
    if not files.size(path):
        yield CheckResult("database", "ok", f"There is none yet. The daemon will make {path}.")
        return
    report = integrity.examine(path, thorough=False)
    if report.state != "ok":
        said = f"{path} is damaged: {report.problems[0]}"
        yield CheckResult("database", "error", said, integrity.ADVICE[report.state])
    elif not os.access(path, os.W_OK):
        hint = f"Run `{access.command_to_make_writable(path)}`."
        yield CheckResult("database", "error", f"{path} cannot be written.", hint)
    elif report.schema != schema.LATEST:
        said = f"{path} has schema {report.schema}, which the next start will upgrade."
        yield CheckResult(
            "database", "warning", said, "Leave room for the backup that it makes first."
        )
    else:
        said = f"{path} has the current schema ({report.schema}), and no damage shows."
        yield CheckResult("database", "ok", said)


def disk(paths: Paths) -> Iterator[CheckResult]:
    free = shutil.disk_usage(_nearest_existing(paths.data)).free
    used = files.size(paths.database)
    taken = f"; the database takes {used / 1e6:,.1f} MB" if used else ""
    said = f"{free / 1e6:,.0f} MB free{taken}."
    hint = f"Free space on the disk of {paths.data}. Old backups in {paths.backups} count too."
    if free < _FULL_BYTES:
        yield CheckResult("disk", "error", f"The disk is full: {said}", hint)
    elif free < max(_LOW_BYTES, 2 * used):
        yield CheckResult("disk", "warning", f"Space is short: {said}", hint)
    else:
        yield CheckResult("disk", "ok", said)


def tokenizer(paths: Paths, settings: Settings | None) -> Iterator[CheckResult]:
    try:
        tokens.check_tokenizer()
    except tokens.NoTokenizer as error:
        said = f"Token counts are estimates, because {error}."
        hint = "Install tiktoken again, or freeze the app with sessiond's PyInstaller hook."
        yield CheckResult("tokenizer", "warning", said, hint)
        return
    file = tokens.vocabulary_file(paths.vocabulary)
    if tokens.is_vocabulary(file):
        yield CheckResult(
            "tokenizer", "ok", f"The {tokens.ENCODING} vocabulary is in {file.parent}."
        )
        return
    state = "damaged" if file.exists() else "not on this machine"
    said = f"The {tokens.ENCODING} vocabulary is {state}, so token counts are estimates."
    hint = f"save {tokens.VOCABULARY_URL} as {file}."
    if settings and settings.offline:
        yield CheckResult("tokenizer", "warning", said, f"Downloads are forbidden, so {hint}")
    else:
        yield CheckResult(
            "tokenizer", "warning", said, f"The daemon's next start fetches it; or {hint}"
        )


def _nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.path.exists(each))  # noqa: PTH110


def _is_writable(folder: Path) -> bool:
    return folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)
