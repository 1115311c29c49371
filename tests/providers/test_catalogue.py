"""Where windows, prices and abilities come from, and what `model/list` shows."""

import json
from datetime import UTC, datetime

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessiond.config.settings import ModelSettings
from sessiond.providers.catalogue import listing
from tests.support.provider import Failure, say
from tests.support.samples import billed, chatter, tool_names
from tests.support.waiting import eventually

UNSET = {"context_window": None}


def listed(rpc, provider=None, **more):
    found = rpc("model/list", **{"provider": provider} if provider else {}, **more)
    return {model["model"].partition("/")[2]: model for model in found["models"]}


def window(thread):
    return thread("thread/context")["context_window"]


def test_each_fact_comes_from_the_first_source_that_has_it(daemon, provider):
    prices = {"prompt": "0.000007", "completion": "0.000008"}
    provider.models = [
        {"id": "gpt-5.6-sol", "context_length": 2222, "pricing": prices},
        {"id": "gpt-6-luna", "context_length": 3333, "max_completion_tokens": 444},
        {"id": "gpt-6.2-sol"},
        {"id": "unheard-of"},
    ]
    mine = {"context_window": 1111, "input_price": 1.0, "output_price": 2.0}
    lab = UNSET | {"catalogue_id": "openai", "models": {"gpt-5.6-sol": mine}}
    found = listed(daemon.start(lab=lab))
    sources = [
        (model["sources"]["context_window"], model["sources"]["prices"])
        for model in (found[each["id"]] for each in provider.models)
    ]
    assert sources == [("config",) * 2, ("server", "package"), ("package",) * 2, ("default",) * 2]
    assert [found[each["id"]]["context_window"] for each in provider.models[:2]] == [1111, 3333]
    assert (found["gpt-5.6-sol"]["input_price"], found["gpt-6-luna"]["output_limit"]) == (1.0, 444)
    assert found["gpt-6.2-sol"]["price_tiers"] and found["unheard-of"]["input_price"] is None
    assert [name for name, model in found.items() if model["in_use"]] == ["big", "small"]


@pytest.mark.parametrize("tokens", [1000, 300_000])
def test_a_preset_has_costs_and_caps_with_no_prices_set(daemon, provider, tokens):
    here = {"base_url": provider.url, "api_key_env": "", "api": "responses"}
    rpc = daemon.start(providers={"openai": here}, spending={"max_per_thread": 0.001})
    provider.script(
        say("ok", usage=billed(tokens, 50, cached=600, written=100)), model="gpt-6.2-sol"
    )
    thread = rpc.thread(model="openai/gpt-6.2-sol")
    usage = genai_prices.Usage(
        input_tokens=tokens, cache_read_tokens=600, cache_write_tokens=100, output_tokens=50
    )
    theirs = genai_prices.calc_price(
        usage, "gpt-6.2-sol", provider_id="openai", genai_request_timestamp=datetime.now(UTC)
    )
    daemon.reload(spending={"max_per_thread": float(theirs.total_price)})
    assert thread.turn()["usage"]["cost"] == pytest.approx(float(theirs.total_price))
    assert thread.turn()["error"]["limit"] == "max_per_thread"
    assert window(thread) > 1_000_000


def test_price_tiers_can_be_set(daemon, provider):
    lab = {"input_price": 1.0, "output_price": 2.0, "price_tiers": {"1000": {"input_price": 3.0}}}
    thread = daemon.start(lab=lab).thread()
    provider.script(*(say("ok", usage=billed(tokens, 500)) for tokens in (1000, 2000)))
    assert [thread.turn()["usage"]["cost"] for _ in range(2)] == [0.002, 0.007]


def test_a_slow_list_folds_nothing_and_is_kept_across_a_restart(daemon, provider):
    def slowly():
        gate.pass_through()
        return {"data": [{"id": "big", "context_length": 1_000_000}]}

    gate, provider.pages["/v1/models"] = provider.gate(), slowly
    thread = daemon.start(lab=UNSET).thread()
    thread.append(chatter(40, words=600))
    assert thread.turn()["status"] == "completed" and thread.reasons() == ["start"]
    assert window(thread) < thread("thread/get")["tokens"]
    gate.set()
    eventually(lambda: list(daemon.home.glob("cache/model-lists/*")))
    provider.pages["/v1/models"] = Failure(500)
    assert window(daemon.restart().on(thread)) == 1_000_000

    daemon.stop()
    next(daemon.home.glob("cache/model-lists/*")).write_text('{"big": [')
    assert window(daemon.start().on(thread)) == 32_768


def test_an_overflow_or_a_truncation_replaces_a_guessed_window(daemon, provider):
    rpc = daemon.start(lab=UNSET)
    thread = rpc.thread()
    thread.append(chatter(40, words=600))
    size = thread("thread/get")["tokens"]
    provider.script(Failure(400, {"error": {"message": "The prompt is too long"}}))
    assert thread.turn()["status"] == "completed" and size <= window(thread) < size + 100

    thread = rpc.thread(model="lab/cutter")
    thread.append(chatter(20, words=300))
    provider.script(say("ok", usage=billed(4096)), model="cutter")
    assert "truncate" in thread.turn()["warnings"][0] and thread.turn()["warnings"] == []
    assert (window(thread), thread.reasons()) == (4096, ["start", "compact"])


def test_ollama_gives_its_abilities_and_once_the_model_is_loaded_its_window(daemon, provider):
    provider.models = [{"id": "big:latest"}, {"id": "other:latest"}]
    loaded = [{"name": "big:latest", "context_length": 16_384}]
    provider.pages["/api/ps"] = lambda: {"models": loaded if provider.log else []}
    provider.pages["/api/show"] = {"capabilities": ["completion", "vision"], "parameters": ""}
    thread = daemon.start(lab=UNSET | {"server": "ollama"}).thread()
    assert window(thread) == 32_768
    assert "no native tools" in thread.turn()["warnings"][0] and not tool_names(provider.last())
    assert window(thread) == 16_384
    provider.pages["/api/ps"] = {"models": []}
    found = listed(daemon.restart())
    assert list(found) == ["big", "other:latest", "small"]
    assert (found["big"]["context_window"], found["big"]["sources"]["tools"]) == (16_384, "server")


def test_llama_cpp_and_lm_studio_say_more_on_their_own_pages(daemon, provider):
    provider.models = [{"id": "any.gguf", "owned_by": "llamacpp", "meta": {"n_ctx": 2048}}]
    provider.pages["/props"] = {"chat_template_caps": {"supports_tools": False}}
    assert not listed(daemon.start(lab=UNSET))["big"]["tools"]

    provider.models = [{"id": "big"}, {"id": "small"}]
    most = {"max_context_length": 131_072}
    provider.pages["/api/v0/models"] = {
        "data": [
            {"id": "big", "type": "vlm", "state": "loaded", "loaded_context_length": 8192} | most,
            {"id": "small", "type": "llm", "state": "not-loaded"} | most,
        ]
    }
    found = listed(daemon.restart(lab={"server": "lmstudio"})).values()
    assert [(m["context_window"], m["images"]) for m in found] == [(8192, True), (32_768, False)]


def test_no_provider_is_asked_until_it_is_named_and_a_failure_harms_only_its_own(daemon, provider):
    here = {"base_url": provider.url}
    rpc = daemon.start(
        providers={"mistral": here | {"preset": "mistral"}, "quiet": here | {"list_models": False}}
    )
    provider.models = [{"id": "a"}, {"id": "b"}]
    found = rpc("model/list")
    assert {each["model"].partition("/")[0] for each in found["models"]} == {"lab", "mistral"}
    (problem,) = found["problems"]
    assert problem["provider"] == "mistral" and "MISTRAL_API_KEY" in problem["message"]
    assert provider.listings == 1
    provider.models = [{"id": "c"}, {"id": "d"}]
    assert "c" in listed(rpc, "lab", refresh=True) and "a" not in listed(rpc, "lab")
    assert "'groq'" in rpc.error("model/list", provider="grok").data["hint"]


def test_the_command_shows_each_model_with_its_sources(daemon, provider, sessiond):
    provider.models = [{"id": "claude-haiku-5-5", "max_input_tokens": 9000}, {"id": "\x1b[2Jx"}]
    daemon.start(lab=UNSET | {"catalogue_id": "anthropic"})
    _, row = sessiond("models", "--search", "HAIKU").out.splitlines()
    assert row.startswith("lab/claude-haiku-5-5\t9000\t")
    assert row.endswith("server: window; package: prices")
    assert "\x1b" not in sessiond("models").out
    assert len(json.loads(sessiond("models", "lab", "--json").out)["models"]) == 4
    provider.pages["/v1/models"] = Failure(401)
    assert "401" in sessiond("models", "lab", "--refresh", status=1).err


KEYS = st.sampled_from(
    [
        "data",
        "id",
        "models",
        "name",
        "meta",
        "n_ctx",
        "context_length",
        "pricing",
        "prompt",
        "capabilities",
        "vision",
        "type",
        "parameters",
        "architecture",
        "input_modalities",
        "supported_parameters",
        "max_tokens",
        "modalities",
    ]
)
PAGES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=6),
)


@given(st.dictionaries(KEYS, PAGES))
def test_whatever_a_server_lists_gives_only_valid_facts(item):
    page = json.dumps(item | {"data": [item | {"id": "a"}], "models": [item]})
    found = [*listing.read_listing(page).values(), *listing.read_ollama_loaded(page).values()]
    for facts in (*found, listing.read_ollama_model(page), listing.read_llama_cpp_props(page)):
        assert ModelSettings.model_validate(facts, strict=True).model_fields_set == set(facts)
