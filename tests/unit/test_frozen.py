"""What a frozen program starts, and what it advises. `make bundle` checks a real one."""

import os
import runpy
import sys

import pytest

from sessiond.client import launch
from sessiond.config.extras import how_to_get
from sessiond.core.errors import ProviderError
from sessiond.platform import frozen
from sessiond.providers.local import supervisor


@pytest.fixture
def app(monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(sys, "_MEIPASS", "/app/_internal", raising=False)
    monkeypatch.setattr(frozen, "_has_hook", True)


def test_an_app_becomes_a_child_only_when_sessiond_started_it(app, monkeypatch):
    ran = []
    monkeypatch.setattr(runpy, "run_module", lambda name, **_: ran.append((name, sys.argv[1:])))
    command = frozen.module_command("sessiond.platform.confined")
    for others in ([], ["--verbose", "sessiond"], [command[1], "this"]):
        monkeypatch.setattr(sys, "argv", ["app", *others])
        frozen.take_over()
    monkeypatch.setattr(sys, "argv", [*command, "5"])
    with pytest.raises(SystemExit):
        frozen.take_over()
    assert ran == [("sessiond.platform.confined", ["5"])]


def test_the_bundle_starts_itself_though_another_is_installed(app, monkeypatch):
    monkeypatch.setattr(launch.shutil, "which", lambda name: "/other/sessiond")
    assert launch._program() == ["/other/sessiond"]
    monkeypatch.setattr(frozen, "_is_bundle", True)
    assert launch._program() == [sys.executable]


def test_other_programs_get_the_users_library_path(app):
    clean, own = frozen.outside_environment, {"LD_LIBRARY_PATH": "/mine"}
    assert clean({"LD_LIBRARY_PATH": "/app/_internal", "_PYI_X": "1", "A": "b"}) == {"A": "b"}
    joined = os.pathsep.join(["/app/_internal", "/mine"])
    assert clean({"LD_LIBRARY_PATH": joined, "LD_LIBRARY_PATH_ORIG": "/mine"}) == own
    assert clean(own) == own


def test_the_advice_for_an_extra_names_no_pip(app, monkeypatch):
    assert "frozen with sessiond's `mcp` extra" in how_to_get("mcp")
    monkeypatch.setattr(frozen, "_is_bundle", True)
    assert "`mcp` in the EXTRAS of `make bundle`" in how_to_get("mcp")


def test_an_app_without_the_hook_does_not_start_itself_for_a_model(app, monkeypatch):
    monkeypatch.setattr(frozen, "_has_hook", False)
    with pytest.raises(ProviderError, match="without sessiond's hook"):
        supervisor.check_installed()
