"""Runs before a frozen program's own code, so that sessiond can start it as a child process."""


def _pyi_rthook() -> None:
    from sessiond.platform import frozen

    frozen.take_over()


_pyi_rthook()
del _pyi_rthook  # The program's own script shares these globals.
