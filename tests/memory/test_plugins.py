"""Other memory engines and filters."""

import pytest

from examples.dict_backend import DictBackend
from sessiond import SessiondError
from sessiond.config.settings import DatabaseSettings
from sessiond.memory import plugin_loader
from sessiond.memory.database import DatabaseBackend
from sessiond.plugins import BACKEND_CHECKS, PassThroughFilter, TagRule
from sessiond.store.sqlite.database import open_database
from tests.support.backends import NAME, Moody
from tests.support.provider import use
from tests.support.samples import text_of


class OnlyWork(PassThroughFilter):
    def for_block(self):
        return TagRule(required=frozenset({"work"}))


@pytest.mark.parametrize("check", BACKEND_CHECKS)
async def test_both_backends_conform(home, check):
    await check(DictBackend())
    async with open_database(home / "x.db", DatabaseSettings()) as database:
        await check(DatabaseBackend(database))


async def test_the_checks_catch_a_backend_that_leaks():
    class Leaky(DictBackend):
        def _of(self, identity, statuses):
            return [m for m in self._memories.values() if m.status in statuses]

    with pytest.raises(AssertionError):
        for check in BACKEND_CHECKS:
            await check(Leaky())


def test_plug_ins_are_found_by_entry_point_and_given_their_options(daemon, home, monkeypatch):
    package = home / "plug_ins-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: plug-ins\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[sessiond.memory_backends]\nmoody = tests.support.backends:Moody\n"
        "[sessiond.memory_filters]\nwork = tests.memory.test_plugins:OnlyWork\n"
    )
    monkeypatch.syspath_prepend(home)
    backend = {"memory_backend": "moody", "memory_backend_options": {"search": "fail"}}
    rpc = daemon.start(daemon=backend, memory={"filter": "work"})
    rpc("memory/add", text="Deploys on Tuesdays", tags=["work"])
    rpc("memory/add", text="Keeps bees")
    sent = text_of(rpc.thread().request())
    assert "Tuesdays" in sent and "bees" not in sent and Moody.reads["top"] == 1
    assert rpc.error("memory/search", query="bees").kind == "unavailable"
    with pytest.raises(SessiondError, match="installed: moody"):
        daemon.restart(daemon={"memory_backend": "mody"})


def test_a_hung_backend_fails_the_tool_and_holds_up_no_later_write(daemon, provider, monkeypatch):
    monkeypatch.setattr(plugin_loader, "CALL_TIMEOUT_S", 0.3)
    backend = {"memory_backend": NAME, "memory_backend_options": {"search": "hang"}}
    rpc = daemon.start(daemon=backend)
    provider.script(
        use(*[("memory", {"action": a, "text": "bees"}) for a in ("remember", "recall")])
    )
    assert rpc.thread().turn("bees")["status"] == "completed"
    assert text_of(provider.last(), "tool").count("memory backend failed") == 2
    assert rpc("memory/add", text="Keeps bees")["memory_id"]
