"""The folder in AppData, access lists, byte-range locks, and files that others hold open."""

import errno
import os
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

assert sys.platform == "win32"

import msvcrt

import ntsecuritycon
import pywintypes
import win32con
import win32file
import win32security
import winerror

from sessiond.platform.windows import security
from sessiond.platform.windows.calls import os_errors

_T = TypeVar("_T")

_SHARE_ALL = win32file.FILE_SHARE_READ | win32file.FILE_SHARE_WRITE | win32file.FILE_SHARE_DELETE
_LOCKED_BYTE = 2**30
"""Far past a lock file's text, since nobody else can read a byte that is locked."""
_IN_USE_PATIENCE_S = 2.0
_CREATOR_OWNER, _OWNER_RIGHTS = "S-1-3-0", "S-1-3-4"


def user_id() -> str:
    return security.user()


def usual_folders(environ: Mapping[str, str]) -> tuple[Path, Path, Path, Path]:
    """Return sessiond's folders for its config, its data, its cache and its socket.

    None is in the roaming profile, which would copy the keys to a server.
    """
    folder = Path(environ.get("LOCALAPPDATA") or Path.home() / "AppData/Local") / "sessiond"
    return folder, folder, folder / "cache", folder


def is_own(path: Path) -> bool:
    owner = security.name_of(_security_of(path).GetSecurityDescriptorOwner())
    return owner in (security.user(), security.default_owner())


def is_shared_folder(path: Path) -> bool:
    """Whether it is the top of a drive or of a share."""
    return path.absolute().parent == path.absolute()


def exposure(path: Path) -> str | None:
    """Say what opens a file or a folder to other users, if anything does."""
    if (rules := _security_of(path).GetSecurityDescriptorDacl()) is None:
        return "it has no access list"
    trusted = {security.user(), security.SYSTEM, security.ADMINISTRATORS}
    trusted |= {_CREATOR_OWNER, _OWNER_RIGHTS}
    allowed = {
        security.name_of(rule[-1])
        for rule in map(rules.GetAce, range(rules.GetAceCount()))
        if rule[0][0] == win32security.ACCESS_ALLOWED_ACE_TYPE
    }
    return f"it lets in {', '.join(sorted(allowed - trusted))}" if allowed - trusted else None


def command_to_own(path: Path) -> str:
    return f'takeown /f "{path}"'


def command_to_make_private(path: Path) -> str:
    rights = "(OI)(CI)F" if path.is_dir() else "F"
    grant = f'/inheritance:r /grant:r "*{security.user()}:{rights}"'
    return f'icacls "{path}" /reset && icacls "{path}" {grant}'


def command_to_make_writable(path: Path) -> str:
    return f'attrib -r "{path}"'


def make_folder_private(folder: Path) -> None:
    """Shut other users out of a folder, and of the files that take their access from it."""
    if exposure(folder):
        _shut_others_out(folder, inherited="OICI")


def create_private(file: Path) -> None:
    """Make an empty file that only this user can open, or adopt one that `mkstemp` made."""
    new = security.attributes(_private_rules(""))
    with os_errors(file):
        win32file.CreateFile(str(file), 0, _SHARE_ALL, new, win32file.OPEN_ALWAYS, 0, None).Close()
    if exposure(file):
        _shut_others_out(file, inherited="")


def make_new_files_private() -> None:
    """Do nothing: a new file takes its access list from its folder."""


def open_log(file: Path) -> BinaryIO:
    """Open a file that several processes append to, and that may be renamed meanwhile."""
    access = ntsecuritycon.FILE_GENERIC_WRITE & ~ntsecuritycon.FILE_WRITE_DATA
    access |= ntsecuritycon.FILE_READ_ATTRIBUTES
    with os_errors(file):
        handle = win32file.CreateFile(
            str(file), access, _SHARE_ALL, None, win32file.OPEN_ALWAYS, 0, None
        )
    return os.fdopen(msvcrt.open_osfhandle(handle.Detach(), os.O_APPEND | os.O_NOINHERIT), "ab")


def replace(source: Path, target: Path) -> None:
    once_free(lambda: source.replace(target))


def once_free(action: Callable[[], _T]) -> _T:
    """Act on a file, waiting a little if a reader or a virus scanner has it open."""
    deadline = time.monotonic() + _IN_USE_PATIENCE_S
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return action()
        time.sleep(0.02)
    return action()


def lock(descriptor: int) -> None:
    """Wait for an exclusive lock on a file. Closing the file releases it."""
    _lock(descriptor, win32con.LOCKFILE_EXCLUSIVE_LOCK)


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Lock a file without waiting, and return whether that worked. Closing it releases the lock."""
    kind = 0 if shared else win32con.LOCKFILE_EXCLUSIVE_LOCK
    try:
        _lock(descriptor, kind | win32con.LOCKFILE_FAIL_IMMEDIATELY)
    except OSError as error:
        if error.winerror == winerror.ERROR_LOCK_VIOLATION:
            return False
        raise
    return True


def open_folder(folder: Path) -> int:
    """Raise, as a folder cannot be locked. Nor need it be: an open lock file cannot be deleted."""
    raise OSError(errno.ENOTSUP, "Windows locks no folder", str(folder))


def read_start(descriptor: int, size: int) -> bytes:
    """Read a file's first `size` bytes without moving its position."""
    position = os.lseek(descriptor, 0, os.SEEK_CUR)
    try:
        os.lseek(descriptor, 0, os.SEEK_SET)
        return os.read(descriptor, size)
    finally:
        os.lseek(descriptor, position, os.SEEK_SET)


def sync_folder(folder: Path) -> None:
    """Flush a folder's entries to disk, where its file system can."""
    access, how = win32file.GENERIC_WRITE, win32file.FILE_FLAG_BACKUP_SEMANTICS
    with suppress(pywintypes.error):
        handle = win32file.CreateFile(
            str(folder), access, _SHARE_ALL, None, win32file.OPEN_EXISTING, how, None
        )
        with closing(handle):
            win32file.FlushFileBuffers(handle)


def sqlite_uri(path: Path) -> str:
    """SQLite takes no host in a URI, so the server of a network share goes in its path."""
    uri = path.absolute().as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def _lock(descriptor: int, flags: int) -> None:
    place = pywintypes.OVERLAPPED()
    place.Offset = _LOCKED_BYTE
    with os_errors():
        win32file.LockFileEx(msvcrt.get_osfhandle(descriptor), flags, 1, 0, place)


def _security_of(path: Path) -> Any:
    wanted = win32security.OWNER_SECURITY_INFORMATION | win32security.DACL_SECURITY_INFORMATION
    with os_errors(path):
        return win32security.GetFileSecurity(str(path), wanted)


def _private_rules(inherited: str) -> str:
    return f"D:P(A;{inherited};FA;;;{security.user()})(A;{inherited};FA;;;{security.SYSTEM})"


def _shut_others_out(path: Path, inherited: str) -> None:
    made = security.attributes(_private_rules(inherited))
    rules = made.SECURITY_DESCRIPTOR.GetSecurityDescriptorDacl()
    which = win32security.DACL_SECURITY_INFORMATION
    which |= win32security.PROTECTED_DACL_SECURITY_INFORMATION
    try:
        with os_errors(path):
            win32security.SetNamedSecurityInfo(
                str(path), win32security.SE_FILE_OBJECT, which, None, None, rules, None
            )
    except OSError as error:  # FAT has no access lists, as `sessiond doctor` says.
        if error.winerror not in (winerror.ERROR_NOT_SUPPORTED, winerror.ERROR_INVALID_FUNCTION):
            raise
