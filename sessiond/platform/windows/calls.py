"""Makes pywin32's calls fail as the standard library's do."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

assert sys.platform == "win32"

import pywintypes


@contextmanager
def os_errors(name: object = None) -> Iterator[None]:
    """Turn pywin32's errors into the `OSError` of the same cause. `name` is the file's."""
    try:
        yield
    except pywintypes.error as error:
        said = error.strerror.rstrip(". \r\n")
        raise OSError(0, said, name and str(name), error.winerror) from None
