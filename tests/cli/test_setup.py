"""`sessiond setup`. A preset that a test uses is first pointed at the scripted provider."""

import json
import socket
from contextlib import closing

import pytest

from sessiond.cli.chat.repl import TRIAL_NOTICE
from sessiond.config import edit
from sessiond.config.load import load_settings, merged, read_file
from sessiond.config.paths import shipped
from sessiond.config.presets import PRESETS
from sessiond.config.resolve import resolve_agent
from sessiond.providers.embeddings import is_installed
from tests.support.provider import Failure
from tests.support.terminal import Terminal

REFUSED = Failure(401, {"error": {"message": "No such key as hush-wrong"}})


def listed(name, created, dollars, window=200_000):
    prices = {"prompt": str(dollars / 1e6), "completion": str(5 * dollars / 1e6)}
    return {"id": name, "created": created, "context_length": window, "pricing": prices}


@pytest.fixture(autouse=True)
def models(provider):
    provider.models = [
        listed("ancient", 1, 0.5),
        listed("small", 2, 1),
        listed("small:batch", 3, 0.5),
        listed("cramped", 4, 0.1, window=8000),
        listed("middling", 5, 9),
        listed("big", 6, 10),
        {"id": "speech", "created": 7},
    ]


@pytest.fixture
def answering(sessiond):
    def run(*answers, flags=(), status=0):
        typed = "".join(f"{each}\n" for each in answers)
        return sessiond("setup", *flags, columns=100, typed=typed, status=status)

    return run


@pytest.fixture
def point(provider, monkeypatch):
    def at_provider(name):
        preset = PRESETS[name].model_copy(update={"base_url": provider.url, "catalogue_id": ""})
        monkeypatch.setitem(PRESETS, name, preset)

    return at_provider


def chosen(home, model=None):
    agent = resolve_agent(load_settings(home / "config.toml"), "default", model)
    return agent.model.name, agent.summarizer.name


def test_from_nothing_to_a_reply_in_a_real_terminal(process, provider, home):
    provider.script("Hello \x1b[2Jthere.")
    with closing(Terminal(process.env, "setup")) as terminal:
        terminal.answer("Provider: ", "other")
        terminal.answer("[custom]: ", "")
        terminal.answer("/v1: ", provider.url.removeprefix("http://").removesuffix("/v1"))
        terminal.answer("Enter for none): ", " hush-right\u200b")
        terminal.answer("Model: ", "1")
        terminal.answer("Summarizer [small]: ", "")
        terminal.expect("sessiond chat")
        assert terminal.process.wait(20) == 0
    screen = terminal.screen.decode()
    assert ["1", "big", "200,000", "10.00", "50.00"] in [
        line.split() for line in screen.split("\n")
    ]
    assert "there." in screen and "\x1b[2J" not in screen and "hush" not in screen
    assert chosen(home) == ("custom/big", "custom/small") and provider.requests("small")
    assert [each["authorization"] for each in provider.headers] == ["Bearer hush-right"] * 2
    assert (home / "env").read_text() == "CUSTOM_API_KEY=hush-right\n"
    assert "sessiond setup" in TRIAL_NOTICE


def test_a_wrong_key_model_or_summarizer_is_asked_for_again(answering, point, provider, home):
    point("groq")
    refusals = [REFUSED]
    provider.pages["/v1/models"] = lambda: refusals.pop() if refusals else {"data": provider.models}
    for name in ("unlisted", "small"):
        provider.script(Failure(404, {"error": {"message": "Not found"}}), model=name)
    ran = answering(
        *("grok", "Groq", "", "hush-wrong", "", "hush-right"),
        *("sk-" + "Hush1" * 5, "unlisted", "unlisted", "small"),
        *("", "BI", "1"),
        *("", "ancient"),
    )
    for said in ("Did you mean 'groq'", "is empty", "401", "looks like a key", "No listed model"):
        assert said in ran.err
    assert "hush" not in (ran.out + ran.err).lower()
    assert chosen(home) == ("groq/big", "groq/ancient")
    assert (home / "env").read_text() == "GROQ_API_KEY=hush-right\n"


def test_its_summarizer_is_not_sent_another_providers_threads(answering, point, home):
    point("vllm")
    assert "Key" not in answering("vllm", "big", "").err and not (home / "env").exists()
    assert chosen(home) == ("vllm/big", "vllm/small")
    assert chosen(home, "ollama/private") == ("ollama/private", "ollama/private")
    answering("vllm", "", "same")
    assert chosen(home) == ("vllm/big", "vllm/big")


def test_a_terminal_turns_the_embedder_on_unless_that_was_decided(answering, point, home, sessiond):
    pytest.importorskip("onnxruntime")

    def embedder():
        return load_settings(home / "config.toml").memory.embedder

    point("vllm")
    sessiond("setup", "--model", "vllm/big")
    assert embedder() is None
    assert "by meaning" in answering("vllm", "big", "").out and embedder() == "local"
    sessiond("setup", "--model", "vllm/big", "--embedder", "none")
    assert "by meaning" not in answering("vllm", "big", "").out and embedder() == ""
    assert "locl" in sessiond("setup", "--model", "vllm/big", "--embedder", "locl", status=1).err
    sessiond("setup", "--model", "vllm/big", "--embedder", "local-multilingual")
    assert embedder() == "local-multilingual"


def test_a_dead_server_or_a_wrong_key_changes_nothing(daemon, provider, home, answering):
    (home / "env").write_text("LAB_KEY=works\n")
    thread = daemon.start(lab={"api_key_env": "LAB_KEY"}).thread()
    before = [(home / name).read_bytes() for name in ("env", "config.toml")]
    provider.script(REFUSED)
    flags = ("setup", "--model", "lab/big", "--key-stdin")
    said = daemon.cli(*flags, input="hush-wrong", check=False).stderr
    assert "--key-stdin. Nothing was changed" in said and "hush" not in said
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        dead = ("--provider", "lab", "--base-url", f"localhost:{unheard.getsockname()[1]}")
        ran = answering("", "", "quit", flags=dead, status=1)
        assert ran.err.count("Start the server") == 2 and "Nothing was changed" in ran.err
        assert "Nothing was changed" in answering(flags=dead, status=1).err  # Ctrl-D
        assert [(home / name).read_bytes() for name in ("env", "config.toml")] == before
        assert thread.turn()["status"] == "completed"
        answering("", "address", provider.url, "ancient", "", flags=dead)
    assert chosen(home)[0] == "lab/ancient" and (home / "env").read_bytes() == before[0]


def test_a_script_changes_a_running_daemon_and_hears_what_is_in_the_way(daemon, provider, home):
    rpc = daemon.start(agents={"tutor": {"instructions": "Teach."}})
    flags = ("--provider", "new", "--base-url", provider.url, "--model", "ancient", "--json")
    done = daemon.cli("setup", *flags, "--summarizer", "cramped", "--key-stdin", input="hush-1\r\n")
    report = json.loads(done.stdout)
    assert (report["reply"], report["summarizer"]) == ("ok", "new/cramped")
    assert "hush" not in done.stdout + done.stderr
    assert chosen(home) == ("new/ancient", "new/cramped")
    (warning,) = report["warnings"]
    assert "'tutor'" in warning and 'summarizer_provider = "lab"' in warning
    assert rpc.thread().turn()["status"] == "completed"
    assert provider.log[-1]["model"] == "ancient"
    assert provider.headers[-1]["authorization"] == "Bearer hush-1"


def test_an_exported_key_is_used_but_not_stored(daemon, provider, home):
    daemon.start(lab={"api_key_env": "LAB_KEY"})
    daemon.env |= {"LAB_KEY": "exported"}
    said = daemon.cli("setup", "--model", "lab/big").stderr
    assert "The running daemon has no key. Run `sessiond keys set lab`" in said
    assert provider.headers[-1]["authorization"] == "Bearer exported"
    assert not (home / "env").exists()
    daemon.env |= {"SESSIOND_AGENTS__DEFAULT__MODEL": "lab/small"}
    assert "and wins" in daemon.cli("setup", "--model", "lab/big", "--no-test").stderr
    assert len(provider.log) == 1


def test_azure_needs_its_address_and_a_deployments_name(answering, sessiond, provider, home):
    assert "--base-url" in sessiond("setup", "--model", "azure/mine", status=2).err
    root = provider.url.removesuffix("v1")
    ran = answering("azure", "not a url", root, "hush-1", "mine", flags=["--no-test"])
    assert "not the address" in ran.err and "deployment" in ran.err and not provider.listings
    written = read_file(home / "config.toml")
    assert written.pop("memory", None) == ({"embedder": "local"} if is_installed("local") else None)
    assert written == {
        "agents": {"default": {"model": "azure/mine"}},
        "providers": {"azure": {"base_url": f"{root}openai/v1"}},
    }


def test_bad_flags_are_explained_and_never_quoted(sessiond, home):
    assert "--provider and --model" in sessiond("setup", status=2).err
    assert "hush" not in sessiond("setup", "--key-stdin", "hush", status=2).err
    assert "--base-url" in sessiond("setup", "--model", "mine/big", status=1).err
    assert "needs no setup" in sessiond("setup", "--model", "local/big", status=1).err
    assert "holds no key" in sessiond("setup", "--model", "groq/big", "--no-test", status=1).err
    assert not (home / "config.toml").exists()


CHANGES = {"agents": {"default": {"model": "lab/new"}}, "providers": {"lab": {"base_url": "u"}}}
COMMENTED = '# Mine\n[agents.default]\nmodel = "a/b"  # é\n\n# Caps\n[spending]\nmax_per_day = 1'


@pytest.mark.parametrize(
    "data",
    [
        (shipped("config") / "config.toml").read_bytes(),
        COMMENTED.encode(),
        COMMENTED.replace("\n", "\r\n").encode("utf-8-sig"),
        COMMENTED.encode("utf-16"),
        b'# Mine\nagents = { default = { guidance = false } }\nproviders = { a = { api = "x" } }\n',
        b'# Mine\nagents.default.guidance = false\nproviders.a.api = "x"\noffline = true\n',
        b"[agents.a]\n# Mine\n[providers.a]\n[agents.default.memory]\n[providers.lab.models.b]\n",
    ],
    ids=["sample", "plain", "windows", "utf-16", "inline", "dotted", "scattered"],
)
def test_the_config_file_keeps_its_comments_however_it_was_written(data, home):
    def comments():
        text = file.read_text("utf-16" if data.startswith(b"\xff") else "utf-8")
        return [line.partition("#")[2] for line in text.splitlines() if "#" in line]

    (file := home / "config.toml").write_bytes(data)
    tables, before = read_file(file), comments()
    file.write_bytes(edit.edited(file, CHANGES))
    assert read_file(file) == merged(tables, CHANGES) and comments() == before
    assert (b"\r\n" in file.read_bytes()) == (b"\r\n" in data)


def test_openai_at_another_address_is_set_up_for_responses(sessiond, provider, home):
    (home / "env").write_text("OPENAI_API_KEY=made-up\n")
    sessiond("setup", "--model", "openai/big", "--base-url", provider.url)
    assert load_settings(home / "config.toml").providers["openai"].api == "responses"
    assert provider.last()["store"] is False
