"""Every wire format, against a real llama.cpp server."""

import pytest

from tests.support.llama import llama_server
from tests.support.samples import assistant, prose, result, user

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "parameters": CITY}


def example(city):
    return [
        user(f"Weather in {city}?"),
        assistant(None, (city, "weather", {"city": city})),
        result(city, "Rain"),
        assistant("Rain."),
    ]


@pytest.mark.timeout(280)
def test_a_tool_call_a_change_of_format_a_warm_cache_an_overflow_and_a_decision(daemon):
    with llama_server(daemon.home, window=1024) as url:
        real = {"preset": "llamacpp", "base_url": url, "max_output_tokens": 40, "timestamps": False}
        rpc = daemon.start(
            providers={api: real | {"api": api} for api in ("openai", "anthropic", "responses")},
            agent={"instructions": "", "guidance": False, "builtin_tools": []},
            decisions={"deadline_ms": 100_000},
            context={"compaction_method": "trim"},
        )
        rpc.socket.settimeout(200)
        thread = rpc.thread(tools=[WEATHER], model="openai/smol").watched()
        thread.append(example("Oslo") + example("Lima"))
        for api, city in [("openai", "Paris"), ("anthropic", "Rome"), ("responses", "Bern")]:
            thread("thread/update", model=f"{api}/smol")
            turn_id = thread.start(f"Weather in {city}?")
            asked = rpc.event("tool.requested")
            assert asked["arguments"] == {"city": city}
            rpc("tool/respond", call_id=asked["call_id"], output="Snow")
            assert "Snow" in rpc("turn/wait", turn_id=turn_id)["text"]
            second, first = thread("usage/calls")["calls"][:2]
            assert second["cached_tokens"] >= first["input_tokens"] - 1
            assert thread("thread/context")["context_window"] == 1024

            ended = rpc.thread(model=f"{api}/smol").turn(prose(2000))
            assert ended["error"]["kind"] == "context_overflow"

        options = {"rain": "It is wet", "sun": "It is dry"}
        asked = {"state": "Rain all day.", "question": "What is the weather?", "options": options}
        answer = rpc("decide", **asked, model="decision/chat/openai/smol")
        assert answer["calibrated"] and 0 < min(answer["probabilities"].values()) < 0.5
