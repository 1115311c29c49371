"""Starts sessiond's own child processes, also in a frozen program, which has no Python to start.

Such a program starts itself instead. `take_over` runs before the program's own code, and turns that
second process into the child.
"""

import os
import sys
from collections.abc import Mapping

_RUN = "--sessiond-run"
_MODULES = (
    "sessiond",
    "sessiond.operate.bundle_login",
    "sessiond.platform.confined",
    "sessiond.providers.local.worker",
)
_LIBRARY_PATH = "LD_LIBRARY_PATH"

_has_hook = False
_is_bundle = False


def is_frozen() -> bool:
    return bool(getattr(sys, "frozen", False))


def is_bundle() -> bool:
    """Whether this program is the frozen `sessiond` command, and not an app that contains it."""
    return _is_bundle


def can_run_modules() -> bool:
    """Whether `module_command` works. It does not in an app that was frozen without our hook."""
    return _has_hook or not is_frozen()


def module_command(module: str) -> list[str]:
    """Return the command line that runs one of sessiond's modules, as `python -m` does."""
    assert module in _MODULES
    if _is_bundle and module == "sessiond":
        return [sys.executable]
    return [sys.executable, _RUN, module] if _has_hook else [sys.executable, "-P", "-m", module]


def take_over() -> None:
    """Run the module and exit, if `module_command` started this process. Otherwise return."""
    global _has_hook
    _has_hook = True
    if len(sys.argv) > 2 and sys.argv[1] == _RUN and sys.argv[2] in _MODULES:
        import runpy

        if sys.platform == "win32":  # pywin32's own hook does this, but may not have run yet.
            sys.path.append(os.path.join(sys.prefix, "pywin32_system32"))  # noqa: PTH118
        module = sys.argv[2]
        del sys.argv[1:3]
        runpy.run_module(module, run_name="__main__")
        sys.exit(0)


def become_bundle() -> None:
    """Note that this is the frozen `sessiond` command, and give its children a clean environment.

    The system has read the library path by now, so this process still finds its own libraries.
    """
    global _is_bundle
    _is_bundle = True
    clean = outside_environment(os.environ)
    for name in os.environ.keys() - clean.keys():
        del os.environ[name]
    os.environ.update(clean)


def outside_environment(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables without PyInstaller's, for a program that is no part of this one."""
    clean = dict(environ)
    if (folder := getattr(sys, "_MEIPASS", None)) is None:
        return clean
    if clean.get(_LIBRARY_PATH, "").split(os.pathsep)[0] == folder:
        del clean[_LIBRARY_PATH]
        if before := clean.pop(f"{_LIBRARY_PATH}_ORIG", None):
            clean[_LIBRARY_PATH] = before
    return {name: value for name, value in clean.items() if not name.startswith("_PYI_")}
