"""Runs a program as if the shell had run it directly, while this process stays to clean up."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

_FROM_KEYS = ("SIGINT", "SIGQUIT", "SIGTSTP")
"""The keyboard sends these to the program as well as to this process."""
_PASSED_ON = (*_FROM_KEYS, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGBREAK")
_LOOK_S = 0.5


def run(
    program: str, command: Sequence[str], environ: Mapping[str, str], afterwards: Callable[[], None]
) -> int:
    """Run a program on our streams, pass signals on to it, and return its status.

    `program` is the file that `command[0]` names. `afterwards` is called even if it cannot start,
    and no signal cuts that short.
    """
    known = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    # One that is ignored, as under nohup, stays ignored in the program too.
    numbers = {each for each in known if signal.getsignal(each) != signal.SIG_IGN}
    caught: list[int] = []
    before = {each: signal.signal(each, lambda got, _: caught.append(got)) for each in numbers}
    try:
        if sys.platform == "win32":  # It finds a .cmd file only by its full name.
            command = [program, *command[1:]]
        child = subprocess.Popen(command, env=environ, close_fds=False)
        return _wait(child, numbers, caught)
    finally:
        afterwards()
        for number, handler in before.items():
            signal.signal(number, handler)


def exit_like(status: int) -> NoReturn:
    """End this process as a program with that status ended: by the same signal, if by one."""
    if status < 0 and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Or ours would replace the program's.
        with suppress(OSError):  # SIGKILL has no handler.
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
        status = 128 - status
    sys.exit(status)


if sys.platform == "win32":

    def _wait(child: subprocess.Popen[bytes], numbers: set[int], caught: list[int]) -> int:
        """The console gives Ctrl-C to the program itself, and there are no other signals."""
        return child.wait()

else:

    def _wait(child: subprocess.Popen[bytes], numbers: set[int], caught: list[int]) -> int:
        awaited = {*numbers, signal.SIGCHLD}
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
        on_child = signal.signal(signal.SIGCHLD, lambda *_: None)  # Or macOS would discard it.
        try:
            while True:
                pid, status = os.waitpid(child.pid, os.WNOHANG | os.WUNTRACED)
                if pid and not os.WIFSTOPPED(status):
                    child.returncode = os.waitstatus_to_exitcode(status)
                    return child.returncode
                if pid and os.WSTOPSIG(status) == signal.SIGTSTP:  # The shell watches only us.
                    os.kill(os.getpid(), signal.SIGSTOP)
                    os.kill(child.pid, signal.SIGCONT)
                number, by_terminal = (caught.pop(0), False) if caught else _next_signal(awaited)
                if number in numbers and not (
                    by_terminal and signal.Signals(number).name in _FROM_KEYS
                ):
                    with suppress(PermissionError):  # It may have become another user's.
                        os.kill(child.pid, number)
        finally:
            signal.signal(signal.SIGCHLD, on_child)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _next_signal(awaited: set[int]) -> tuple[int, bool]:
        """Wait for a signal, and say whether the terminal sent it. 0 means that none came."""
        if sys.platform == "linux":
            info = signal.sigtimedwait(awaited, _LOOK_S)  # Another thread may have caught one.
            return (info.si_signo, info.si_code > 0) if info else (0, False)
        return signal.sigwait(awaited), _has_the_keyboard()  # macOS does not name the sender.

    def _has_the_keyboard() -> bool:
        with suppress(OSError), open(os.ctermid(), "rb") as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
        return False
