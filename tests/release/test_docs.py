"""The manual matches the product."""

import re
import shlex
from functools import cache

import pytest

from codegen import generated
from sessiond import AsyncClient, AsyncThread
from sessiond.config.load import load_settings
from tests.support.daemons import ROOT
from tests.support.provider import use

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def blocks(language, *names):
    text = "\n".join(PAGES[name].read_text() for name in names or PAGES)
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize("name", [name for name in PAGES if blocks("python", name)])
def test_the_examples_run(provider, rpc, home, monkeypatch, name):
    monkeypatch.chdir(home)
    monkeypatch.setenv("XDG_DATA_HOME", str(home))
    for example in blocks("python", name):
        provider.script(*[use(("clock", {}))] * ("clock" in example))
        provider.script(*['{"city": "Paris"}'] * ("output_schema" in example))
        calls = len(provider.log)
        code = example.replace("http://127.0.0.1:8080/v1", provider.url)
        exec(compile(code, name, "exec"), {"__name__": "__main__"})
        assert len(provider.log) > calls or "assert " in example or "check(" in example
        if "clock" in example:
            answer = "Not now" if "Not now" in example else "10:15"
            assert answer in provider.last()["messages"][-1]["content"]


def test_the_commands_and_their_flags_exist(sessiond):
    commands = re.findall(
        r"(?m)^(?:.*\| )?sessiond (.*)", "".join(blocks("sh")).replace("\\\n", "")
    )
    assert commands
    for command in commands:
        own = command.partition(" -- ")[0]  # The rest is another program, which `wrap` would run.
        assert "Usage:" in sessiond(*shlex.split(own, comments=True), "--help").out


def test_the_sample_settings_load(home):
    for example in blocks("toml"):
        (home / "config.toml").write_text(example)
        assert load_settings(home / "config.toml").model_fields_set - {"offline"}


def test_the_reference_and_the_typescript_types_are_current():
    stale = [path.name for path, text in generated().items() if path.read_text() != text]
    assert not stale, "Run `make generate`."


def test_every_client_method_is_documented():
    page = PAGES["python.md"].read_text()
    names = [name for kind in (AsyncClient, AsyncThread) for name in dir(kind) if name[0] != "_"]
    assert [name for name in names if f"`{name}`" not in page] == []


def test_each_promise_names_its_test():
    named = re.findall(r"`(test_\w+)`", PAGES["guarantees.md"].read_text())
    source = (ROOT / "tests" / "system" / "test_guarantees.py").read_text()
    assert named == re.findall(r"(?m)^(?:async )?def (test_\w+)", source)
    assert len(named) == 10


@cache
def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in PAGES.values():
        for path, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, anchor)
