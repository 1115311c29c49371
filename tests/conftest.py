import logging
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import console
from tests.support.backends import Moody
from tests.support.daemons import DaemonProcess, DaemonThread, clean_environment
from tests.support.provider import ScriptedProvider

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(monkeypatch):
    """Every test has a home of its own, is offline, and sees no key."""
    folder = Path(tempfile.mkdtemp(prefix="sd-"))
    wanted = clean_environment(folder)
    for name in set(os.environ) - set(wanted):
        monkeypatch.delenv(name)
    for name, value in wanted.items():
        monkeypatch.setenv(name, value)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def provider():
    server = ScriptedProvider()
    yield server
    server.close()
    assert not server.refusals


@pytest.fixture
def daemon(home, provider, caplog):
    """A daemon on a thread, not started yet. Its log is in `caplog`."""
    caplog.set_level(logging.INFO, "sessiond")
    running = DaemonThread(home, provider.url)
    yield running
    Moody.mood.clear()
    running.close()
    records = caplog.get_records("call") + caplog.records
    assert not [record.getMessage() for record in records if record.levelno >= logging.ERROR]


@pytest.fixture
def process(home, provider):
    """A daemon process, not started yet."""
    running = DaemonProcess(home, provider.url)
    yield running
    running.close()


@pytest.fixture
def rpc(daemon):
    return daemon.start()


@pytest.fixture
def sessiond():
    """Runs a command in this process, and checks its exit `status`."""
    return console.run
