import gc
import logging
import os
import shutil
import signal
import tempfile
from contextlib import closing
from pathlib import Path
from unittest import mock

import anyio
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from sessiond.config.settings import DatabaseSettings
from sessiond.store.sqlite import database as sqlite
from sessiond.store.sqlite.database import open_database
from tests.support import console, postgres, release
from tests.support.backends import Moody
from tests.support.daemons import ROOT, WINDOWS, DaemonProcess, DaemonThread, clean_environment
from tests.support.provider import ScriptedProvider

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Hypothesis would also draw on the constants in whichever modules the worker has imported. That is
# slow, and makes a test's examples depend on the tests before it.
providers._get_local_constants = providers.Constants


# A suite that is started in the background inherits SIGINT as ignored, and would pass that on.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--require-postgres", action="store_true", help="Fail rather than skip.")
    parser.addoption("--engine", default="sqlite", help="For tests that do not run on both.")


def pytest_collection_finish():
    gc.freeze()  # Or each full collection walks all that every test module has imported.
    gc.set_threshold(20_000)


def pytest_generate_tests(metafunc):
    is_marked = metafunc.definition.get_closest_marker
    if (
        not WINDOWS
        and is_marked("both_engines")
        and not is_marked("one_engine")
        and "engine" in metafunc.fixturenames
    ):
        metafunc.parametrize("engine", ["sqlite", "postgresql"])


@pytest.fixture
def engine(pytestconfig):
    return pytestconfig.getoption("engine")


@pytest.fixture(scope="session")
def server(pytestconfig, tmp_path_factory):
    """PostgreSQL. Each worker has its own, so a test may stop it."""
    if not postgres.binaries():
        (pytest.fail if pytestconfig.getoption("require_postgres") else pytest.skip)(
            postgres.MISSING
        )
    is_worker = hasattr(pytestconfig, "workerinput")
    seed = tmp_path_factory.getbasetemp().parent / "postgres" if is_worker else None
    with (
        closing(postgres.Postgres(seed=seed)) as running,
        postgres.quick_starts(running.url("postgres")),
    ):
        yield running


@pytest.fixture
def url(request, engine):
    """Of an empty database, or None for SQLite."""
    return request.getfixturevalue("server").blank() if engine == "postgresql" else None


@pytest.fixture(scope="session", autouse=True)
def statements_compiled_once():
    """Or each daemon on a thread compiles them all again. The cache's key holds the dialect."""
    make, cache = sqlite._engine, {}
    with make(":memory:").connect() as connection:
        dialect = connection.dialect

    def sharing(*arguments):
        engine = make(*arguments)
        engine.dialect = dialect
        engine.update_execution_options(compiled_cache=cache)
        return engine

    with mock.patch.object(sqlite, "_engine", sharing):
        yield


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    async def create():
        async with open_database(path, DatabaseSettings()):
            pass

    path = tmp_path_factory.mktemp("empty") / "sessiond.db"
    anyio.run(create)
    return path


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
    if WINDOWS:  # It will not delete the folder that a process is in.
        os.chdir(ROOT)
    shutil.rmtree(folder)


@pytest.fixture
def provider():
    server = ScriptedProvider()
    yield server
    server.close()
    assert not server.refusals


@pytest.fixture
def daemon(home, provider, caplog, empty_database, url):
    """A daemon on a thread, not started yet. Its log is in `caplog`."""
    caplog.set_level(logging.INFO, "sessiond")
    running = DaemonThread(home, provider.url)
    running.forks, running.empty_database = True, empty_database
    running.config |= {"database": {"url": url}} if url else {}
    yield running
    Moody.mood.clear()
    running.close()
    records = caplog.get_records("call") + caplog.records
    assert not [record.getMessage() for record in records if record.levelno >= logging.ERROR]


@pytest.fixture
def process(home, provider, empty_database, url):
    """A daemon process, not started yet."""
    running = DaemonProcess(home, provider.url)
    running.forks, running.empty_database = True, empty_database
    running.config |= {"database": {"url": url}} if url else {}
    yield running
    running.close()


@pytest.fixture(scope="session")
def released_source(tmp_path_factory):
    if not release.extract(folder := tmp_path_factory.mktemp("released")):
        pytest.skip(release.UNREADABLE)
    return folder


@pytest.fixture
def released_daemon(home, provider, released_source):
    """A process of the released daemon, not started yet."""
    running = DaemonProcess(home, provider.url)
    running.env["PYTHONPATH"] = str(released_source)
    yield running
    running.close()
    release.stop_whichever(running.socket)


@pytest.fixture
def rpc(daemon):
    return daemon.start()


@pytest.fixture
def sessiond():
    """Runs a command in this process, and checks its exit `status`."""
    return console.run
