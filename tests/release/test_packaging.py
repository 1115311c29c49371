"""Installed outside the checkout, and run by systemd."""

import json
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.daemons import ROOT
from tests.support.samples import prose

pytestmark = pytest.mark.timeout(280)

CARRIED = {"0001_initial.py", "config.toml", "sessiond.service", "sessiond.socket", "py.typed"}
CARRIED |= {"smollm2_tools.jinja"}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def copy_of_project(folder):
    ignored = shutil.ignore_patterns(".*", "__pycache__", "dist", "node_modules")
    return shutil.copytree(ROOT, folder / "source", ignore=ignored)


def package_in(packages):
    files = (packages / "sessiond").rglob("*")
    return {file.relative_to(packages): file.read_bytes() for file in files if file.is_file()}


def new_venv(folder):
    """Returns its site-packages."""
    venv.create(folder, symlinks=True)
    return next(folder.glob("lib/*/site-packages"))


def install(folder, *arguments):
    pip = (sys.executable, "-m", "pip", "--python", folder / "bin" / "python")
    run(*pip, "install", "--no-compile", "--no-deps", *arguments)


def link_requirements(packages, distribution, extras=()):
    """Exactly what pip would install for it, taken from this environment, which is much faster."""
    for wanted in map(Requirement, distribution.requires or ()):
        if not wanted.marker or any(wanted.marker.evaluate({"extra": e}) for e in ("", *extras)):
            found = metadata.distribution(wanted.name)
            assert found.version in wanted.specifier
            for name in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                if not (packages / name).exists():
                    (packages / name).symlink_to(found.locate_file(name))
            link_requirements(packages, found, wanted.extras)


def test_a_wheel_runs_with_only_its_declared_dependencies(process, home, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    del process.env["PYTHONPATH"]
    source = copy_of_project(home)
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", home / "dist", source)
    packages = new_venv(home / "venv")
    install(home / "venv", *(home / "dist").glob("*.whl"))
    assert {file.name for file in package_in(packages)} >= CARRIED
    link_requirements(packages, *metadata.distributions(name="sessiond", path=[str(packages)]))

    program, outside = home / "venv/bin/sessiond", {"env": process.env, "cwd": home}
    fresh = outside | {"env": process.env | {"SESSIOND_HOME": str(home / "fresh")}}
    assert "idle_after_s" in Path(run(program, "config", "init", **fresh).strip()).read_text()
    assert str(program) in run(program, "service", "install", "--dry-run", **fresh)
    doctor = subprocess.run([program, "doctor"], stdout=subprocess.PIPE, text=True, **fresh)
    assert "`local` extra" in doctor.stdout

    process.command, process.empty_database = (program, "serve"), None
    rpc = process.start()
    answer = json.loads(run(program, "ask", "--json", prose(100), **outside))
    assert answer["text"] == "ok"
    assert rpc.on(answer["thread_id"]).compact(keep_recent_tokens=0)["method"] == "summary"
    error = rpc.thread(model="local/any/model").turn()["error"]
    assert f"--python {home}/venv/bin/python" in error["hint"] and "xllamacpp>=" in error["hint"]


@needs("git")
def test_an_install_from_a_git_url_is_whole_and_runs(process, home, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    source = copy_of_project(home)
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost")
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "copy"]):
        run(*git, *command)
    packages = new_venv(home / "venv")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    install(home / "venv", "--no-build-isolation", f"git+file://{source}")
    installed = package_in(packages)
    assert package_in(source).items() <= installed.items()
    assert {file.name for file in installed} >= CARRIED
    process.start()
    assert run(home / "venv/bin/sessiond", "ask", "hi", cwd=home) == "ok\n"


@needs("systemd-analyze")
def test_the_units_are_valid(process, home):
    units = sorted((ROOT / "systemd").iterdir())
    env = process.env | {"XDG_RUNTIME_DIR": str(home)}
    assert (
        run("systemd-analyze", "--user", "verify", "--recursive-errors=no", *units, env=env) == ""
    )


@needs("systemd-socket-activate")
def test_socket_activation_readiness_and_a_graceful_stop(process, home):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        notices.bind(str(home / "notify"))
        notices.settimeout(30)
        passed = [
            f"--setenv={name}" for name in ("SESSIOND_HOME", "SESSIOND_OFFLINE", "PYTHONPATH")
        ]
        process.command = (
            *("systemd-socket-activate", f"--listen={process.socket}", *passed),
            *(f"--setenv=NOTIFY_SOCKET={home / 'notify'}", *process.command),
        )
        assert process.start().thread().turn()["status"] == "completed"
        assert notices.recv(100) == b"READY=1"
        process.stop()
        assert notices.recv(100) == b"STOPPING=1"
    assert process.socket.exists()  # It is systemd's, and will start the daemon again.


@needs("systemd-analyze")
def test_the_manuals_drop_in_for_snaps_lifts_each_limit_that_forbids_privileges(process, home):
    page = (ROOT / "docs/operating.md").read_text()
    (drop_in,) = re.findall(r"```ini\n(\[Service\]\nNoNewPrivileges=no\n.*?)```", page, re.DOTALL)
    unit = shutil.copytree(ROOT / "systemd", home / "units") / "sessiond.service"
    env = process.env | {"XDG_RUNTIME_DIR": str(home)}

    def limits():
        command = ("systemd-analyze", "--user", "security", "--offline=yes", "--json=short", unit)
        found = (row["name"] for row in json.loads(run(*command, env=env)) if row["set"])
        return {name.partition("=")[0] for name in found}

    before = limits()
    (folder := home / "units/sessiond.service.d").mkdir()
    (folder / "override.conf").write_text(drop_in)
    assert "NoNewPrivileges" in before - limits()
    assert not [name for name in limits() if re.match("Restrict|SystemCall|Lock|Memory", name)]
