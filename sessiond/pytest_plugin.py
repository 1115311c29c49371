"""The `sessiond_host` fixture.

pytest loads this in every project that has sessiond installed, so it has no hook, and imports the
host only for a test that asks for it.
"""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from sessiond.testing import ScriptedHost


@pytest.fixture
def sessiond_settings() -> dict[str, Any]:
    """The settings of `sessiond_host`, as the tables of config.toml. Override it to give some."""
    return {}


@pytest.fixture
def sessiond_host(
    sessiond_settings: dict[str, Any], monkeypatch: pytest.MonkeyPatch
) -> "Iterator[ScriptedHost]":
    """A running `sessiond.testing.ScriptedHost`, which any `Client()` in the test connects to."""
    __tracebackhide__ = True
    from sessiond.testing import ScriptedHost

    with ScriptedHost(settings=sessiond_settings) as host:
        for name in [name for name in os.environ if name.startswith("SESSIOND_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("SESSIOND_HOME", str(host.home))
        monkeypatch.setenv("SESSIOND_OFFLINE", "1")
        yield host
